"""A few spawned processes for work that would hold the GIL, or could crash, in the one that answers requests."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from typing import Any

from threadpoolctl import threadpool_limits

from fitd.errors import FitdError, InvalidInput, Unavailable
from fitd.runtime import machine
from fitd.runtime.settings import Settings
from fitd_app.tasks import Args, Result, Task, TaskContext
from fitd_app.tasks.uploads import warm_up

SIZE = 4
MODEL_CACHE_BYTES = 512 << 20  # in each process, where a model with a multilingual encoder takes a quarter
SPARE_AFTER_SECONDS = 1.0  # Once every process has been busy this long, one more is started.
_GC_THRESHOLD = 100_000  # A wide table makes millions of objects that stay, and each collection would walk them all.
_SWITCH_SECONDS = 0.001  # A thread that holds the database's write lock must not wait long for the GIL.


def exit_with_parent() -> None:
    """In a spawned process: do not outlive the one that spawned it, even if that is killed."""

    def watch(parent: multiprocessing.process.BaseProcess) -> None:
        parent.join()
        os._exit(1)

    if parent := multiprocessing.parent_process():
        threading.Thread(target=watch, args=[parent], daemon=True).start()


def _work(connection: Connection, settings: Settings) -> None:
    exit_with_parent()
    warm_up()
    threadpool_limits(1, "blas")
    gc.freeze()
    gc.set_threshold(_GC_THRESHOLD)
    sys.setswitchinterval(_SWITCH_SECONDS)
    context = TaskContext(settings, min(MODEL_CACHE_BYTES, machine.memory_bytes() // (8 * SIZE)))
    connection.send(None)  # ready
    while True:
        try:
            task, args, kwargs = connection.recv()
        except EOFError:
            return
        try:
            connection.send((task(context, *args, **kwargs), None))
        except (FitdError, OSError) as error:
            connection.send((None, error))
        except MemoryError:
            connection.send((None, Unavailable("The server has too little free memory for this request.")))
        except BaseException:  # A panic in a Rust library is no Exception.
            connection.send((None, RuntimeError(traceback.format_exc())))


class _Process:
    def __init__(self, settings: Settings) -> None:
        spawn = multiprocessing.get_context("spawn")
        self._connection, theirs = spawn.Pipe()
        self.process = spawn.Process(target=_work, args=(theirs, settings), daemon=True)
        resource_tracker.ensure_running()  # Starting it would unblock the signal.
        # Ctrl-C reaches the whole group, but the server decides when these end. The child inherits the mask.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            self.process.start()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        theirs.close()
        self._starting = True

    def call(self, message: object, if_slow: Callable[[], None]) -> Any:
        try:
            if self._starting:
                self._connection.recv()
                self._starting = False
            self._connection.send(message)
            if not self._connection.poll(SPARE_AFTER_SECONDS):
                if_slow()
            result, error = self._connection.recv()
        except (EOFError, OSError):
            self.process.join()
            raise self._why_dead() from None
        if error is not None:
            raise error
        return result

    def _why_dead(self) -> FitdError:
        if self.process.exitcode in (-signal.SIGSEGV, -signal.SIGABRT):
            return InvalidInput("The process that read this request crashed; the file may be damaged.", code="crashed")
        return Unavailable("The process that handled this request was killed, perhaps for lack of memory; try again.")


class Pool:
    """Each process has a pipe of its own, so one's death fails one request; an executor would fail them all."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._idle = [_Process(settings)]
        self._busy: set[_Process] = set()
        self._lock = threading.Lock()
        self._threads = ThreadPoolExecutor(SIZE, "pool")

    def submit(self, task: Task[Args, Result], *args: Args.args, **kwargs: Args.kwargs) -> Future[Result]:
        """Call `task(context, ...)` in a process. Large inputs and results should travel as files."""
        return self._threads.submit(self._call, (task, args, kwargs))

    def _call(self, message: object) -> Any:
        with self._lock:
            self._idle = [one for one in self._idle if one.process.is_alive()]
            chosen = self._idle.pop() if self._idle else _Process(self._settings)
            self._busy.add(chosen)
        try:
            return chosen.call(message, if_slow=self._keep_a_spare)
        finally:
            with self._lock:
                self._busy.remove(chosen)
                self._idle.append(chosen)

    def _keep_a_spare(self) -> None:
        with self._lock:
            if not self._idle and len(self._busy) < SIZE:
                with suppress(OSError):
                    self._idle.append(_Process(self._settings))

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        with self._lock:
            for one in (*self._idle, *self._busy):
                one.process.kill()
