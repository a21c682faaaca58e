"""What makes the updates: a compiled kernel on a CPU, or torch on a CPU or a GPU."""

from fitd.specs.job import JobSpec
from fitd_workers.trainers.gradient.engine import Backend
from fitd_workers.trainers.gradient.engines import cpu, cuda, torch

BACKENDS = (cpu.BACKEND, torch.BACKEND, cuda.BACKEND)  # in order of preference


def choose_backend(spec: JobSpec, device: str) -> Backend:
    return next(backend for backend in BACKENDS if backend.supports(spec, device))
