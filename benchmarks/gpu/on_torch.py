"""torch on a GPU: the data lies there and is shuffled there once an epoch, Adam is fused, and no step reads a value."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.training.on_torch import network_of
from benchmarks.training.shapes import Layers, Shape

Way = Literal["eager", "compiled", "captured"]
Step = Callable[[Tensor, Tensor], None]
BLAS = ("cublas", "cublaslt")  # The first is torch's default. The second is fitd's, and faster on some small products.


def epochs(
    shape: Shape,
    x: np.ndarray,
    y: np.ndarray,
    start: Layers,
    device: str,
    way: Way,
    blas: str,
    rate: float | None = None,
) -> Iterator[tuple[float, float]]:
    torch.manual_seed(0)
    network, total = network_of(shape, start).to(device), torch.zeros((), device=device)
    on_gpu = device != "cpu"  # On a CPU nothing is measured, so nothing is captured and no code is generated.
    captured = way == "captured" and on_gpu
    optimizer = torch.optim.Adam(network.parameters(), rate or shape.learning_rate, fused=True, capturable=captured)

    def loss_of(x: Tensor, y: Tensor) -> Tensor:
        return nn.functional.cross_entropy(network(x), y)

    if way == "compiled":
        torch.compiler.reset()
        loss_of = torch.compile(loss_of, **{"mode": "reduce-overhead"} if on_gpu else {"backend": "eager"})

    def step(x: Tensor, y: Tensor) -> None:
        if way == "compiled":
            torch.compiler.cudagraph_mark_step_begin()
        optimizer.zero_grad()
        loss = loss_of(x, y)
        loss.backward()
        optimizer.step()
        total.add_(loss.detach())

    inputs, targets = torch.as_tensor(x, device=device), torch.as_tensor(y, device=device)
    if captured:
        with _using(blas):
            step = _as_graph(step, inputs[: shape.batch].clone(), targets[: shape.batch].clone())
    while True:
        began, order = perf_counter(), torch.randperm(shape.rows, device=device)
        total.zero_()
        with _using(blas):
            for batch in zip(inputs[order].split(shape.batch), targets[order].split(shape.batch), strict=True):
                step(*batch)
        loss = total.item() * shape.batch / shape.rows
        yield perf_counter() - began, loss


@contextmanager
def _using(blas: str) -> Iterator[None]:
    """The choice holds for the whole process, and fitd's engine has made its own."""
    chosen = torch.backends.cuda.preferred_blas_library()
    torch.backends.cuda.preferred_blas_library(blas)
    try:
        yield
    finally:
        torch.backends.cuda.preferred_blas_library(chosen)


def _as_graph(step: Step, held_x: Tensor, held_y: Tensor) -> Step:
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        step(held_x, held_y)
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph, stream=side):
        step(held_x, held_y)

    def replay(x: Tensor, y: Tensor) -> None:
        held_x.copy_(x)
        held_y.copy_(y)
        graph.replay()

    return replay
