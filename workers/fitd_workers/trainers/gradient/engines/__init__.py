"""What makes the updates: a compiled kernel on a CPU, or torch on a CPU or a GPU."""

from fitd.specs.job import JobSpec
from fitd_workers.trainers.gradient.engine import EngineFactory
from fitd_workers.trainers.gradient.engines.cpu import FACTORY as KERNEL
from fitd_workers.trainers.gradient.engines.cuda import FACTORY as CUDA
from fitd_workers.trainers.gradient.engines.torch import FACTORY as TORCH

FACTORIES = (KERNEL, TORCH, CUDA)  # in order of preference


def choose_engine(spec: JobSpec, device: str) -> EngineFactory:
    return next(factory for factory in FACTORIES if factory.supports(spec, device))
