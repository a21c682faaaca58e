"""Listening, and the processes that answer."""

import errno
import os
import socket
from collections.abc import Callable

import uvicorn
from uvicorn.supervisors import Multiprocess

from fitd.errors import Unavailable
from fitd.runtime.settings import Settings
from fitd_app.scratch import scratch_folder

GRACE_SECONDS = 3  # for requests in flight when the server is told to stop
KEEP_ALIVE_SECONDS = 75  # longer than clients and proxies keep theirs, so that we never close one that they reuse


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise Unavailable(f"Port {port} on {host} is already in use; choose another with --port.") from None
        raise Unavailable(f"fitd cannot listen on {host} port {port}: {error.strerror}.") from None


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def serve(
    listener: socket.socket,
    settings: Settings,
    processes: int,
    on_ready: Callable[[], None],
    on_stop: Callable[[], None],
) -> None:
    """Answer requests until SIGINT or SIGTERM. `on_stop` is called before the requests in flight are waited for."""

    class OneProcess(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            on_stop()
            await super().shutdown(sockets)

    class ManyProcesses(Multiprocess):
        def terminate_all(self) -> None:
            on_stop()
            super().terminate_all()

    config = uvicorn.Config(
        "fitd_app.application:create_app",
        factory=True,
        workers=processes,
        lifespan="on",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,  # Access rests on the real peer.
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=GRACE_SECONDS,
        timeout_worker_healthcheck=60,
    )
    if processes == 1:
        config.load()
        on_ready()
        OneProcess(config).run([listener])
        return
    with scratch_folder(settings.data_dir) as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(folder)  # Each process counts into a file there.
        supervisor = ManyProcesses(config, [listener])
        on_ready()
        supervisor.run()
