"""A process's use of its GPU: checked once, and left clean by every job."""

import gc
import traceback
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import closing, contextmanager
from functools import cache

import torch
from torch import Tensor

from fitd.columns import Array
from fitd.errors import JobFailure
from fitd_workers.trainers.gradient.dense import DenseWorkload
from fitd_workers.trainers.gradient.engine import Poll
from fitd_workers.trainers.gradient.engines.cuda.engine import GpuEngine, step_of
from fitd_workers.trainers.gradient.engines.cuda.runtime import Gpu
from fitd_workers.trainers.gradient.engines.cuda.self_check import Trust, check

# Torch's own allocator raises OutOfMemoryError; the CUDA runtime and cuBLAS only say so.
_NO_MEMORY = ("out of memory", "CUBLAS_STATUS_ALLOC_FAILED")
_FAULT = ("CUDA error", "CUDA driver error")  # Those that cuBLAS or the driver reports are no AcceleratorError.

_UPLOADED_BYTES = 2**28

# Batched trials are scored while their engine is open. Until the last use ends, they share memory and uploaded rows.
_uses = Counter[str]()  # by device
_uploaded: dict[Hashable, tuple[Array, Tensor]] = {}  # The array is held so that no other gets its address.


@cache
def checked_gpu(device: str) -> tuple[Gpu, Trust]:
    gpu = Gpu(device)
    return gpu, check(gpu)


@contextmanager
def open_engine(device: str, workload: DenseWorkload, poll: Poll) -> Iterator[GpuEngine]:
    with using_gpu(device) as (gpu, trust), closing(_fastest_engine(workload, poll, gpu, trust)) as engine:
        yield engine


def _fastest_engine(workload: DenseWorkload, poll: Poll, gpu: Gpu, trust: Trust) -> GpuEngine:
    if step_of(workload).flop <= trust.fused_flop:
        from fitd_workers.trainers.gradient.engines.cuda.fused.engine import FusedEngine, covers

        if covers(workload):
            return FusedEngine(workload, poll, gpu)
    return GpuEngine(workload, poll, gpu, captures=trust.captures)


@contextmanager
def using_gpu(device: str) -> Iterator[tuple[Gpu, Trust]]:
    """What `checked_gpu` gives. Too little memory fails the job, and any other fault of the device ends the process."""
    gpu = None
    _uses[device] += 1
    try:
        gpu, trust = checked_gpu(device)
        yield gpu, trust
    except RuntimeError as error:
        if isinstance(error, torch.OutOfMemoryError) or any(words in str(error) for words in _NO_MEMORY):
            traceback.clear_frames(error.__traceback__)
            gc.collect()
            advice = 'use fewer units or channels, a smaller batch_size or ensemble, or device "cpu"'
            raise JobFailure(f"The GPU {device} ran out of memory; {advice}.", code="out_of_memory") from None
        if isinstance(error, torch.AcceleratorError) or str(error).startswith(_FAULT):
            # It may fail every later call of this process. The supervisor starts another, and the job is tried again.
            gpu = None
            raise SystemExit(f"The worker ends, since {device} failed: {error}") from error
        raise
    finally:
        _uses[device] -= 1
        if not _uses[device]:
            _uploaded.clear()
            if gpu is not None:
                gpu.release()


def uploaded(gpu: Gpu, rows: Array) -> Tensor:
    """In float32 on the GPU that is in use. The rows must not change while it is."""
    key = gpu.device, rows.ctypes.data, rows.shape, rows.strides
    if key in _uploaded:
        return _uploaded[key][1]
    tensor = torch.as_tensor(rows, dtype=torch.float32, device=gpu.device)
    if _uses.total() > 1 and rows.nbytes + sum(one.nbytes for one, _ in _uploaded.values()) <= _UPLOADED_BYTES:
        _uploaded[key] = rows, tensor
    return tensor


def fuses(device: str) -> bool:
    with using_gpu(device) as (_, trust):
        return trust.fused_flop > 0
