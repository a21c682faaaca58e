"""Which workers a machine should run."""

import ctypes
import re
from importlib.util import find_spec
from pathlib import Path

from fitd.errors import InvalidInput, quoted
from fitd.runtime import machine

_MAX_CPU_WORKERS = 16  # An idle one costs memory and two database connections; a lone job gets every core anyway.
_BYTES_PER_WORKER = 1 << 30


def plan(workers: int | None = None, device: str = "auto") -> list[str]:
    """The device of each worker. By default there is one for each GPU, or else one for each core."""
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]{1,3})?", device):
        raise InvalidInput(f"The device {quoted(device)} is not auto, cpu, cuda, or one GPU such as cuda:0.")
    if workers == 0:
        return []
    gpus = [] if device == "cpu" else [f"cuda:{index}" for index in range(gpu_count())]
    chosen = [gpu for gpu in gpus if device in ("auto", "cuda", gpu)]
    if not chosen and device.startswith("cuda"):
        raise InvalidInput(f"There is no {device} here, as torch can use {len(gpus)} GPUs; try --device cpu.")
    if chosen:
        return [chosen[index % len(chosen)] for index in range(workers or len(chosen))]
    fitting = min(machine.cores(), machine.memory_bytes() // _BYTES_PER_WORKER, _MAX_CPU_WORKERS)
    return ["cpu"] * (workers or max(1, fitting))


def gpu_count() -> int:
    """Asks the CUDA driver, which honours CUDA_VISIBLE_DEVICES, since importing torch takes seconds."""
    torch = find_spec("torch")
    if not (torch and torch.origin and (Path(torch.origin).parent / "lib/libtorch_cuda.so").exists()):
        return 0
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int()
    return 0 if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) else count.value
