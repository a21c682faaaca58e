"""Which workers a machine should run."""

import ctypes
import logging
import re
import runpy
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from fitd.errors import InvalidInput, quoted
from fitd.runtime import machine

log = logging.getLogger("fitd.supervisor")

UNUSABLE_GPU_STATUS = 69  # A worker exits with it if torch cannot train on its GPU.
_MAX_CPU_WORKERS = 16  # An idle one costs memory and two database connections; a lone job gets every core anyway.
_BYTES_PER_WORKER = 1 << 30
_NO_DEVICE, _CAPABILITY = 100, (75, 76)  # CUDA_ERROR_NO_DEVICE; CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR
_TURING = (7, 5)  # the oldest cards that CUDA 13 compiles for


def plan(workers: int | None = None, device: str = "auto") -> list[str]:
    """The device of each worker. By default there is one for each GPU, or else one for each core."""
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]{1,3})?", device):
        raise InvalidInput(f"The device {quoted(device)} is not auto, cpu, cuda, or one GPU such as cuda:0.")
    if workers == 0:
        return []
    gpus = {} if device == "cpu" else {f"cuda:{index}": fault for index, fault in enumerate(gpu_faults())}
    asked = {gpu: fault for gpu, fault in gpus.items() if device in ("auto", "cuda", gpu)}
    chosen = [gpu for gpu, fault in asked.items() if fault is None]
    faults = [f"torch cannot use {gpu}, as {fault}" for gpu, fault in asked.items() if fault]
    if not chosen and device.startswith("cuda"):
        cause = faults[0] if faults else f"There is no {device} here, as torch finds {len(gpus)} GPUs"
        raise InvalidInput(f"{cause}. Try --device cpu.")
    for fault in faults:
        log.warning("%s. Jobs run on %s.", fault, "the other GPUs" if chosen else "the CPU")
    if chosen:
        return [chosen[index % len(chosen)] for index in range(workers or len(chosen))]
    fitting = min(machine.cores(), machine.memory_bytes() // _BYTES_PER_WORKER, _MAX_CPU_WORKERS)
    return ["cpu"] * (workers or max(1, fitting))


def gpu_faults() -> list[str | None]:
    """For each GPU, why torch is sure to fail on it, or None. Its worker later tries it with torch itself.

    This asks the CUDA driver, which honours CUDA_VISIBLE_DEVICES, since importing torch takes seconds.
    """
    if not (built_for := _torchs_cuda()):
        return []
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return []
    if error := driver.cuInit(0):
        return [] if error == _NO_DEVICE else [f"the NVIDIA driver does not start (CUDA error {error}); see nvidia-smi"]
    gpus = [_ask(driver.cuDeviceGet, index) for index in range(_ask(driver.cuDeviceGetCount))]
    return [_fault(driver, gpu, built_for) for gpu in gpus]


def _fault(driver: ctypes.CDLL, gpu: int, built_for: str) -> str | None:
    needed, offered = int(built_for.split(".")[0]), _ask(driver.cuDriverGetVersion) // 1000
    major, minor = (_ask(driver.cuDeviceGetAttribute, attribute, gpu) for attribute in _CAPABILITY)
    if needed >= 13 and (major, minor) < _TURING:
        return (
            f"it is built for CUDA {built_for}, which needs compute capability 7.5, and the card has {major}.{minor}; "
            "install torch's build for CUDA 12.6"
        )
    if offered < needed:  # Within one major version, an older driver will do.
        return (
            f"it is built for CUDA {built_for} and the NVIDIA driver for CUDA {offered}; "
            f"update the driver, or install a torch built for CUDA {offered}"
        )
    return None


def _torchs_cuda() -> str | None:
    """`torch.version.cuda`, such as "13.0". That file imports nothing of torch."""
    torch = find_spec("torch")
    return runpy.run_path(str(Path(torch.origin).with_name("version.py")))["cuda"] if torch and torch.origin else None


def _ask(function: Any, *arguments: int) -> int:
    """The driver's functions put their answer where their first argument points."""
    answer = ctypes.c_int()
    function(ctypes.byref(answer), *arguments)
    return answer.value
