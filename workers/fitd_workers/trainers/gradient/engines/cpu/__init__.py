"""The kernel: training steps compiled by Numba, with no allocation and no Python inside a slice."""

from contextlib import closing

from fitd.specs.job import JobSpec
from fitd_workers.trainers.gradient.engine import EngineFactory, OpenEngine


def _supports(spec: JobSpec, device: str) -> bool:
    return device == "cpu" and spec.engine != "torch" and spec.hyperparameters.precision != "bfloat16"


def _load(spec: JobSpec, device: str) -> OpenEngine:
    from fitd_workers.trainers.gradient.engines.cpu.engine import KernelEngine, load

    load()
    return lambda workload, monitor: closing(KernelEngine(workload, monitor))


FACTORY = EngineFactory("kernel", _supports, _load)
