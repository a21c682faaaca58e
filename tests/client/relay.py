"""A relay in front of the test service, which loses what it is told to."""

import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Relay(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def relay(self):
        server = self.server
        server.seen.append((self.command, self.path))
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        fault = server.fault(self.command, self.path)
        if fault == "busy":
            return self.send_error(503)
        headers = {name: value for name, value in self.headers.items() if name.lower() != "host"}
        response = server.service.http.request(self.command, self.path, content=body, headers=headers)
        if fault == "lose":
            return None
        self.send_response(response.status_code)
        self.send_header("content-type", response.headers.get("content-type", ""))
        self.send_header("content-length", str(len(response.content)))
        self.end_headers()
        return self.wfile.write(response.content[: len(response.content) // 2 if fault == "cut" else None])

    do_GET = do_POST = do_PUT = do_DELETE = relay


@contextmanager
def relay(service, fault=lambda method, path: None):
    """`fault` gives None, "busy" (a 503), "lose" (the reply) or "cut" (half of the reply) for each request."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        server.service, server.fault, server.seen = service, fault, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def first_of_each(fault):
    tried = set()

    def choose(method, path):
        is_new = (method, path) not in tried
        tried.add((method, path))
        return fault if is_new else None

    return choose


@contextmanager
def closed_port():
    """The URL of a port that is ours, and at which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"
