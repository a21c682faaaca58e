"""The kernel's first compile takes many seconds. A process of its own does it, so that other jobs run meanwhile."""

import gc
import logging
import subprocess
import sys

from fitd_workers.supervisor.parent_watch import die_with_parent
from fitd_workers.trainers.gradient.engines.cpu import steps
from fitd_workers.trainers.gradient.engines.cpu.compiling import awaits_caching
from fitd_workers.trainers.gradient.loop import warm_up

log = logging.getLogger("fitd.worker")


class Warming:
    """A job that needs the kernel sooner waits for the compile, on the lock of its cache."""

    def __init__(self, *, compiles: bool) -> None:
        """One worker of a supervisor `compiles` for them all."""
        self._compiler: subprocess.Popen[bytes] | None = None
        self._loaded = False
        self.load_if_compiled()
        if compiles and not self._loaded:
            log.info("Compiling the training kernel, this once; jobs that need it wait until then")
            self._compiler = subprocess.Popen([sys.executable, "-P", "-m", __name__], stdin=subprocess.PIPE)

    def load_if_compiled(self) -> None:
        """For an idle moment."""
        if self._compiler and self._compiler.poll() is not None:
            self._compiler.communicate()
            self._compiler = None
        if not (self._loaded or awaits_caching(steps.train_steps) or awaits_caching(steps.predict)):
            warm_up()
            gc.freeze()
            self._loaded = True


if __name__ == "__main__":
    die_with_parent()
    warm_up()
