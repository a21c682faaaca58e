"""Listening, the processes that answer, and the scratch folder of each."""

import errno
import os
import shutil
import socket
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import uvicorn
from filelock import FileLock, Timeout
from uvicorn.supervisors import Multiprocess

from fitd.errors import Unavailable
from fitd.runtime.settings import Settings
from fitd_app.http import connections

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

    connections.raise_file_limit()
    config = uvicorn.Config(
        "fitd_app.application:create_app",
        factory=True,
        workers=processes,
        lifespan="on",
        http=connections.Connection,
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


@contextmanager
def scratch_folder(data_dir: Path) -> Iterator[Path]:
    """This process's folder for request bodies and replies. What a killed server left is deleted first.

    It lies with the data, since the system's temporary folder is often memory.
    """
    root = data_dir.expanduser().absolute() / "scratch"
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    for abandoned in [path for path in root.iterdir() if path.is_dir()]:
        with suppress(Timeout), _owned(abandoned):
            pass
    folder = root / uuid.uuid4().hex
    with _owned(folder):
        folder.mkdir()
        yield folder


@contextmanager
def _owned(folder: Path) -> Iterator[None]:
    lock = folder.with_suffix(".lock")
    with FileLock(lock, blocking=False):
        try:
            yield
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            lock.unlink(missing_ok=True)
