"""A process's use of its GPU: checked once, and left clean by every job."""

import gc
import traceback
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache

import torch

from fitd.errors import JobFailure
from fitd_workers.trainers.gradient.dense import DenseWorkload
from fitd_workers.trainers.gradient.engine import Poll
from fitd_workers.trainers.gradient.engines.cuda.engine import GpuEngine
from fitd_workers.trainers.gradient.engines.cuda.runtime import Gpu
from fitd_workers.trainers.gradient.engines.cuda.self_check import capture_agrees

# Torch's own allocator raises OutOfMemoryError; the CUDA runtime and cuBLAS only say so.
_NO_MEMORY = ("out of memory", "CUBLAS_STATUS_ALLOC_FAILED")
_FAULT = ("CUDA error", "CUDA driver error")  # Those that cuBLAS or the driver reports are no AcceleratorError.


@cache
def checked_gpu(device: str) -> tuple[Gpu, bool]:
    """The GPU, and whether steps may be captured on it."""
    gpu = Gpu(device)
    return gpu, capture_agrees(gpu)


@contextmanager
def open_engine(device: str, workload: DenseWorkload, poll: Poll) -> Iterator[GpuEngine]:
    with using_gpu(device) as (gpu, captures), closing(GpuEngine(workload, poll, gpu, captures=captures)) as engine:
        yield engine


@contextmanager
def using_gpu(device: str) -> Iterator[tuple[Gpu, bool]]:
    """What `checked_gpu` gives. Too little memory fails the job, and any other fault of the device ends the process."""
    gpu = None
    try:
        gpu, captures = checked_gpu(device)
        yield gpu, captures
    except RuntimeError as error:
        if isinstance(error, torch.OutOfMemoryError) or any(words in str(error) for words in _NO_MEMORY):
            traceback.clear_frames(error.__traceback__)
            gc.collect()
            advice = 'use fewer units, a smaller batch_size or ensemble, or device "cpu"'
            raise JobFailure(f"The GPU {device} ran out of memory; {advice}.", code="out_of_memory") from None
        if isinstance(error, torch.AcceleratorError) or str(error).startswith(_FAULT):
            # It may fail every later call of this process. The supervisor starts another, and the job is tried again.
            gpu = None
            raise SystemExit(f"The worker ends, since {device} failed: {error}") from error
        raise
    finally:
        if gpu is not None:
            gpu.release()
