"""What a section is given: the run's options, and real services to measure."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.service import FITD, Service, eventually


@dataclass(frozen=True)
class Run:
    quick: bool  # tiny sizes, which show only that a section works
    seed: int
    data: Path | None  # a folder of real data

    @property
    def rounds(self) -> int:
        return self.pick(3, 1)

    def pick(self, full, quick):
        return quick if self.quick else full

    def find(self, name: str) -> Path | None:
        """A file or folder at any depth of `data`."""
        return self.data and next(self.data.rglob(name), None)


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="fitd-bench-") as folder:
        yield Path(folder)


@contextmanager
def serve(*options: str, prefix: Sequence[str] = (), **variables: str) -> Iterator[Service]:
    """`fitd serve` on a new data folder, once all its processes have loaded. `prefix` goes before the command."""
    with scratch() as folder, Service(folder, *options, program=(*prefix, FITD), **variables) as service:
        service.http.timeout = 700
        settle(service)
        try:
            yield service
        except Exception as error:
            error.add_note(f"The end of the service's log:\n{service.log.read_text()[-3000:]}")
            raise


def settle(service: Service) -> None:
    """Wait until the service has stopped using the processor."""

    def used() -> float:
        seconds = 0.0
        for process in service.processes():
            with suppress(psutil.NoSuchProcess):
                seconds += sum(process.cpu_times()[:2])
        return seconds

    def is_idle() -> bool:
        before = used()
        time.sleep(0.5)
        return used() - before < 0.025

    eventually(is_idle, 600)


def finished(service: Service, dataset: dict, /, target: str = "y", **spec: object) -> dict:
    """A job that succeeded, in a single request."""
    request = {"dataset": dataset["id"], "target": target} | spec
    job = service.http.post("/v1/jobs", params={"wait": 600}, json=request).json()
    assert job["status"] == "succeeded", job.get("error", job)
    return job
