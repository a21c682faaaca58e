"""One worker process, as its supervisor sees it."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from time import monotonic

import psutil

from fitd.runtime import machine
from fitd.runtime.settings import Settings
from fitd.specs.worker import Worker
from fitd.store.queue import Claim
from fitd.store.refs import new_id
from fitd_workers.supervisor.shared_claims import SharedClaims

THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")


def worker_here(worker_id: str, pid: int, device: str) -> Worker:
    return Worker(id=worker_id, host=socket.gethostname(), pid=pid, device=device, memory_bytes=machine.memory_bytes())


class Child:
    def __init__(self, settings: Settings, device: str, roster: SharedClaims, seat: int) -> None:
        """Start it from a thread that will outlive it: Linux kills it when that thread ends."""
        self._roster, self.seat = roster, seat
        self.started_at = monotonic()
        self.paused_since: float | None = None
        self.lost: tuple[Claim, float] | None = None
        self._killed = False
        self._resident_bytes = 0
        # The libraries would size their pools to the machine, and not to the container.
        environment = {**dict.fromkeys(THREAD_LIMITS, str(machine.cores())), **os.environ}
        environment.pop("FITD_ADMIN_TOKEN", None)
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "fitd_workers"],
            stdin=subprocess.PIPE,
            bufsize=0,
            pass_fds=[roster.descriptor],
            env=environment,
        )
        self.worker = worker_here(new_id("w"), self.process.pid, device)
        url = settings.database_url and settings.database_url.get_secret_value()
        given = {**settings.model_dump(mode="json", exclude={"admin_token"}), "database_url": url}
        orders = {"id": self.worker.id, "device": device, "roster": roster.descriptor, "seat": seat, "settings": given}
        assert self.process.stdin
        self._lifeline = self.process.stdin
        with suppress(BrokenPipeError):
            self._lifeline.write(f"{json.dumps(orders)}\n".encode())

    @property
    def claim(self) -> Claim | None:
        return self._roster.claim(self.seat)

    def is_alive(self) -> bool:
        """Also notes whether it is paused, and how much memory it holds."""
        if self.process.poll() is not None:
            self._lifeline.close()
            self._roster.set_claim(self.seat, None)
            return False
        with suppress(psutil.Error):
            process = psutil.Process(self.process.pid)
            paused = process.status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
            self.paused_since = (self.paused_since or monotonic()) if paused else None
            self._resident_bytes = process.memory_info().rss or self._resident_bytes
        return True

    def paused_for(self) -> float:
        return 0.0 if self.paused_since is None else monotonic() - self.paused_since

    def ask_to_stop(self) -> None:
        self.process.terminate()
        self.process.send_signal(signal.SIGCONT)

    def ends_within(self, seconds: float) -> bool:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(seconds)
        return self.process.returncode is not None

    def kill(self) -> None:
        self._killed = True
        self.process.kill()
        self.process.wait()

    def crash(self) -> str | None:
        code = self.process.returncode
        if self._killed or code in (0, -signal.SIGTERM):
            return None
        if code == -signal.SIGKILL:
            held = f"{self._resident_bytes / 1e9:.1f} GB of {self.worker.memory_bytes / 1e9:.1f} GB"
            return f"was killed (SIGKILL) while it held {held}, as happens when a machine runs out of memory"
        return f"died of signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exited with status {code}"
