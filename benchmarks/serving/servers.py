"""The peers' servers: one process each on the server's core, with logging, metrics and compression off."""

import json
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks import peers
from benchmarks.load import ON_SERVER_CORE
from benchmarks.peers.running import running
from benchmarks.run import scratch
from tests.service import eventually

QUIET_UVICORN = {"UVICORN_ACCESS_LOG": "false", "UVICORN_LOG_LEVEL": "warning"}


@contextmanager
def started(weights: bytes) -> Iterator[dict[str, int | str]]:
    """The port of each peer, serving the network in this `npz` export, or the reason that it cannot run."""
    ports = {"FastAPI": None, "MLServer": peers.why_not("mlserver"), "MLflow": peers.why_not("mlflow")}
    commands = {"FastAPI": _fastapi, "MLServer": _mlserver, "MLflow": _mlflow}
    with ExitStack() as stack:
        for name in [name for name, reason in ports.items() if reason is None]:
            folder, port = stack.enter_context(scratch()), _free_port()
            (folder / "weights.npz").write_bytes(weights)
            variables = {"WEIGHTS": str(folder / "weights.npz")} | QUIET_UVICORN
            command = commands[name](folder, port, variables)
            variables["PATH"] = f"{Path(command[0]).parent}:{os.environ['PATH']}"  # MLflow looks for uvicorn there.
            _await_port(stack.enter_context(running([*ON_SERVER_CORE, *command], folder, **variables)), port)
            ports[name] = port
        yield ports


@contextmanager
def uvicorn(app: str, folder: Path) -> Iterator[int]:
    """The port of one of the peers' FastAPI apps, which runs in `folder`."""
    command = [*ON_SERVER_CORE, sys.executable, "-m", "uvicorn", app, "--port", port := _free_port()]
    with running(command, folder, **QUIET_UVICORN) as process:
        _await_port(process, port)
        yield port


def _fastapi(folder: Path, port: int, variables: dict[str, str]) -> list:
    return [sys.executable, "-m", "uvicorn", "fastapi_app:app", "--port", port]


def _mlserver(folder: Path, port: int, variables: dict[str, str]) -> list:
    settings = {
        "host": "127.0.0.1",
        "http_port": port,
        "grpc_port": _free_port(),
        "debug": False,
        "gzip_enabled": False,
        "metrics_endpoint": None,
        "parallel_workers": 0,  # Its default hands each request to another process, which is slower.
    }
    model = {"name": "network", "implementation": "mlserver_model.Network"}
    (folder / "settings.json").write_text(json.dumps(settings))
    (folder / "model-settings.json").write_text(json.dumps(model))
    return [peers.program("mlserver", "mlserver"), "start", folder]


def _mlflow(folder: Path, port: int, variables: dict[str, str]) -> list:
    save = [peers.program("mlflow"), peers.FOLDER / "mlflow_model.py", "model"]
    saving = os.environ | variables | {"PYTHONPATH": str(peers.FOLDER)}
    subprocess.run(save, cwd=folder, env=saving, check=True, capture_output=True)
    serve = ["models", "serve", "--model-uri", "model", "--env-manager", "local", "--workers", 1, "--port", port]
    return [peers.program("mlflow", "mlflow"), *serve]


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _await_port(process: subprocess.Popen, port: int) -> None:
    def is_open() -> bool:
        assert process.poll() is None, f"{process.args} ended."
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    eventually(is_open, 600)
