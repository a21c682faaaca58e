"""An ensemble in JAX: the scan of one network under `vmap`. Each member takes the rows in its own order."""

from collections.abc import Iterator
from functools import partial
from time import perf_counter

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.training.on_jax import _step as step
from benchmarks.training.shapes import Layers, Shape


def epochs(shape: Shape, x: np.ndarray, y: np.ndarray, starts: list[Layers]) -> Iterator[tuple[float, float]]:
    members = [[values for weight, bias in start for values in (weight.T, bias)] for start in starts]
    parameters = [jnp.asarray(np.stack(alike)) for alike in zip(*members, strict=True)]
    slots = [(values, jnp.zeros_like(values), jnp.zeros_like(values)) for values in parameters]
    state = slots, jnp.ones(len(starts), jnp.int32)
    inputs, targets, chance = jnp.asarray(x), jnp.asarray(y), np.random.default_rng(0)

    @partial(jax.jit, donate_argnums=0)
    @partial(jax.vmap, in_axes=(0, None, None, 0))
    def epoch(state, inputs, targets, batches):
        return jax.lax.scan(lambda state, rows: step(shape, state, inputs[rows], targets[rows]), state, batches)

    while True:
        began = perf_counter()
        batches = np.stack([chance.permutation(shape.rows).astype(np.int32).reshape(-1, shape.batch) for _ in starts])
        state, losses = jax.block_until_ready(epoch(state, inputs, targets, batches))
        yield perf_counter() - began, float(np.mean(np.asarray(losses)))
