"""Every call of `torch.cuda`: capture, and the little else that differs from a CPU."""

import warnings
from collections.abc import Callable

import torch
from torch import Tensor
from torch.cuda import jiterator

from fitd_workers.trainers.gradient.engines.cuda.fusion import as_cpp

WARM_UP_STEPS = 3


class Gpu:
    """One for the process: cuBLAS keeps a workspace for each stream that it has seen."""

    def __init__(self, name: str) -> None:
        self.device = torch.device(name)
        torch.cuda.set_device(self.device)
        # Plain cuBLAS takes ten times as long over some small products, such as 128 x 128 x 128 on an H100.
        torch.backends.cuda.preferred_blas_library("cublaslt")
        properties = torch.cuda.get_device_properties(self.device)
        self.processors: int = properties.multi_processor_count
        self.capability: tuple[int, int] = properties.major, properties.minor
        self._side = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        self._last_event: torch.cuda.Event | None = None
        warnings.filterwarnings("ignore", "This instance was constructed with capturable=True")

    def capture(self, step: Callable[[], None], rewind: Callable[[], None]) -> Callable[[], None]:
        """What replays `step`. Warming up really runs it, each time after `rewind`."""
        graph = torch.cuda.CUDAGraph()
        self._side.wait_stream(torch.cuda.current_stream())
        try:
            with torch.cuda.stream(self._side):  # Around the capture too, which leaves its stream current if it fails.
                for _ in range(WARM_UP_STEPS):
                    rewind()
                    step()
                rewind()
                with torch.cuda.graph(graph, stream=self._side):
                    step()
        finally:
            torch.cuda.current_stream().wait_stream(self._side)
        return graph.replay

    def record(self, launch: Callable[[], None]) -> Callable[[], None]:
        """As `capture`, for kernels that are loaded and take no memory. Nothing runs, so nothing has to wait."""
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.stream(self._side):
            graph.capture_begin(capture_error_mode="thread_local")
            try:
                launch()
            finally:
                graph.capture_end()
        return graph.replay

    def fused(self, function: Callable[..., Tensor]) -> Callable[..., Tensor]:
        """One kernel for a function of int32 tensors. NVRTC, which comes with torch, compiles it once a process."""
        return jiterator._create_jit_fn(as_cpp(function))

    def throttle(self) -> None:
        """Wait for what was queued before the previous call. The device still has what was queued since."""
        event = torch.cuda.Event(blocking=True)  # type: ignore[no-untyped-call]
        event.record()
        earlier, self._last_event = self._last_event, event
        if earlier is not None:
            earlier.synchronize()

    def staging(self, shape: torch.Size, dtype: torch.dtype) -> Tensor:
        """Torch reuses pinned memory only once the copies from it have ended."""
        return torch.empty(shape, dtype=dtype, pin_memory=True)

    def free_bytes(self) -> int:
        return torch.cuda.mem_get_info(self.device)[0]

    def release(self) -> None:
        """Give back the memory that torch has cached, for the next job and for whoever shares the GPU."""
        torch.cuda.empty_cache()
