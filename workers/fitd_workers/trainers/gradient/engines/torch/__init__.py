"""The engine made of torch's own parts, which is the reference for the others."""

from contextlib import closing

from fitd.specs.job import JobSpec
from fitd_workers.trainers.gradient.engine import EngineFactory, OpenEngine


def _load(spec: JobSpec, device: str) -> OpenEngine:
    from fitd_workers.trainers.gradient.engines.torch.engine import TorchEngine

    return lambda workload, monitor: closing(TorchEngine.on_cpu(workload, monitor.poll))


FACTORY = EngineFactory("torch", lambda _, device: device == "cpu", _load)
