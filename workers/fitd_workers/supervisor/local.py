"""Worker processes on this machine, and the supervisor that keeps them running."""

import json
import logging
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
from fitd.specs.job import Worker
from fitd.store.queue import Claim
from fitd.store.refs import new_id
from fitd.store.resources import workers
from fitd_workers.supervisor import devices
from fitd_workers.supervisor.base import RESTART_SECONDS, BaseSupervisor
from fitd_workers.supervisor.shared_claims import SharedClaims

THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")


def local_worker(worker_id: str, pid: int, device: str) -> Worker:
    host, cores, memory = socket.gethostname(), machine.core_group(), machine.memory_bytes()
    return Worker(id=worker_id, host=host, pid=pid, core_group=cores, device=device, memory_bytes=memory)


class WorkerProcess:
    def __init__(self, settings: Settings, device: str, shared_claims: SharedClaims, slot: int) -> None:
        """Start it from a thread that will outlive it: Linux kills it when that thread ends."""
        self._shared_claims, self.slot = shared_claims, slot
        self.started_at = monotonic()
        self.paused_since: float | None = None
        self._killed = False
        self._resident_bytes = 0
        # The libraries would size their pools to the machine, and not to the container.
        environment = {**dict.fromkeys(THREAD_LIMITS, str(machine.cores())), **os.environ}
        environment.pop("FITD_ADMIN_TOKEN", None)
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "fitd_workers"],
            stdin=subprocess.PIPE,
            bufsize=0,
            pass_fds=[shared_claims.descriptor],
            env=environment,
        )
        self.worker = local_worker(new_id("w"), self.process.pid, device)
        url = settings.database_url and settings.database_url.get_secret_value()
        given = {**settings.model_dump(mode="json", exclude={"admin_token"}), "database_url": url}
        config = {
            "id": self.worker.id,
            "device": device,
            "shared_claims": shared_claims.descriptor,
            "slot": slot,
            "settings": given,
        }
        assert self.process.stdin
        self._stdin = self.process.stdin
        with suppress(BrokenPipeError):
            self._stdin.write(f"{json.dumps(config)}\n".encode())

    @property
    def claim(self) -> Claim | None:
        return self._shared_claims.claim(self.slot)

    def is_alive(self) -> bool:
        """Also notes whether it is paused, and how much memory it holds."""
        if self.process.poll() is not None:
            self._stdin.close()
            self._shared_claims.set_claim(self.slot, None)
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
        if self._killed or code in (0, -signal.SIGTERM, devices.UNUSABLE_GPU_STATUS):
            return None
        if code == -signal.SIGKILL:
            held = f"{self._resident_bytes / 1e9:.1f} GB of {self.worker.memory_bytes / 1e9:.1f} GB"
            return f"was killed (SIGKILL) while it held {held}, as happens when a machine runs out of memory"
        return f"died of signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exited with status {code}"


log = logging.getLogger("fitd.supervisor")


class LocalSupervisor(BaseSupervisor[WorkerProcess]):
    def __init__(self, settings: Settings, workers: int | None = None, device: str = "auto") -> None:
        self.devices = devices.plan(workers, device)
        super().__init__(settings)
        self._without_gpus = devices.plan(workers, "cpu")
        self._shared_claims = SharedClaims.create(max(len(self.devices), len(self._without_gpus)))
        self._empty_slots = dict.fromkeys(range(len(self.devices)), 0.0)  # with the time when each may be filled
        self._blocked_since: float | None = None

    def _close(self) -> None:
        self._shared_claims.close()

    def _tick(self) -> None:
        for child in self._remove_dead():
            self._empty_slots[child.slot] = child.started_at + RESTART_SECONDS if child.process.returncode > 0 else 0.0
            if child.process.returncode == devices.UNUSABLE_GPU_STATUS:
                self._fall_back_to_cpu(child.slot)
        for slot in [slot for slot, when in self._empty_slots.items() if when <= monotonic()]:
            self._children.append(WorkerProcess(self._db.settings, self.devices[slot], self._shared_claims, slot))
            del self._empty_slots[slot]
            self._heartbeat.note_start()
        if self._a_paused_child_blocks_writing():
            return
        if self._heartbeat.is_due():
            self._heartbeat.beat(self._children)
        self._shared_claims.set_busy_elsewhere(*self._busy_elsewhere())
        self._check_claims()

    def _fall_back_to_cpu(self, slot: int) -> None:
        """Once no GPU is left, there are as many workers as on a machine that has none."""
        self.devices[slot], self._empty_slots[slot] = "cpu", 0.0
        while set(self.devices) == {"cpu"} and len(self.devices) < len(self._without_gpus):
            self._empty_slots[len(self.devices)] = 0.0
            self.devices.append("cpu")

    def _a_paused_child_blocks_writing(self) -> bool:
        """A process that is paused while it holds SQLite's write lock gives that up only when it is killed."""
        paused = [child for child in self._children if child.paused_since]
        if not (paused and self._db.writers_are_blocked()):
            self._blocked_since = None
            return False
        self._blocked_since = self._blocked_since or monotonic()
        if monotonic() - self._blocked_since >= self._db.settings.lease_seconds:
            for child in paused:
                log.warning("Replacing %s, which is paused while the database is locked", child.worker.id)
                child.kill()
        return True

    def _busy_elsewhere(self) -> tuple[int, int]:
        if not any(child.claim for child in self._children):
            return 0, 0
        ours = [child.worker.id for child in self._children]
        with self._db.read() as connection:
            return workers.busy_beside(connection, self._children[0].worker, besides=ours)
