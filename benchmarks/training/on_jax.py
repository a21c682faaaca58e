"""JAX by hand: a whole epoch compiled as one `lax.scan`."""

from collections.abc import Iterator
from functools import partial
from time import perf_counter

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.training.shapes import MOMENTUM, SMALL_WEIGHTS, WEIGHT_DECAY, Layers, Shape

ACTIVATIONS = {"gelu": partial(jax.nn.gelu, approximate=False)}  # The others are in jax.nn under our names.
UNROLLED = 4  # steps of a small network in one turn of the loop; a larger one gains nothing


def epochs(shape: Shape, x: np.ndarray, y: np.ndarray, start: Layers) -> Iterator[tuple[float, float]]:
    parameters = [jnp.asarray(values) for weight, bias in start for values in (weight.T, bias)]
    state = [(values, jnp.zeros_like(values), jnp.zeros_like(values)) for values in parameters], jnp.int32(1)
    inputs, targets, chance = jnp.asarray(x), jnp.asarray(y), np.random.default_rng(0)

    @partial(jax.jit, donate_argnums=0)
    def epoch(state, inputs, targets, batches):
        def step(state, rows):
            return _step(shape, state, inputs[rows], targets[rows])

        if batches is None:
            return _step(shape, state, inputs, targets)
        return jax.lax.scan(step, state, batches, unroll=UNROLLED if shape.weights <= SMALL_WEIGHTS else 1)

    while True:
        began = perf_counter()
        batches = (
            chance.permutation(shape.rows).astype(np.int32).reshape(-1, shape.batch) if shape.is_shuffled else None
        )
        state, losses = jax.block_until_ready(epoch(state, inputs, targets, batches))
        yield perf_counter() - began, float(np.mean(np.asarray(losses)))


def _step(shape: Shape, state, x, y):
    slots, step = state
    loss, gradients = jax.value_and_grad(_loss)([slot[0] for slot in slots], shape, x, y, step)
    updated = [_update(shape, step, gradient, *slot) for gradient, slot in zip(gradients, slots, strict=True)]
    return (updated, step + 1), loss


def _loss(parameters, shape: Shape, x, y, step):
    activation = ACTIVATIONS.get(shape.activation) or getattr(jax.nn, shape.activation)
    for index in range(0, len(parameters) - 2, 2):
        x = activation(x @ parameters[index] + parameters[index + 1])
        if shape.dropout:
            key = jax.random.fold_in(jax.random.key(index), step)
            x = jnp.where(jax.random.bernoulli(key, shape.dropout, x.shape), 0, x / (1 - shape.dropout))
    outputs = x @ parameters[-2] + parameters[-1]
    if shape.is_regression:
        return jnp.mean((outputs - y) ** 2)
    return -jnp.sum(jax.nn.log_softmax(outputs) * jax.nn.one_hot(y, outputs.shape[1])) / len(y)


def _update(shape: Shape, step, gradient, values, first, second):
    """The rules of torch.optim; `first` and `second` are the moments."""
    match shape.optimizer:
        case "sgd":
            change = first = MOMENTUM * first + gradient
        case "adagrad":
            second += gradient**2
            change = gradient / (jnp.sqrt(second) + 1e-10)
        case "rmsprop":
            second = 0.99 * second + 0.01 * gradient**2
            change = gradient / (jnp.sqrt(second) + 1e-8)
        case "adam" | "adamw":
            first, second = 0.9 * first + 0.1 * gradient, 0.999 * second + 0.001 * gradient**2
            corrections = 1 / (1 - 0.9 ** jnp.float32(step)), 1 / (1 - 0.999 ** jnp.float32(step))
            change = first * corrections[0] / (jnp.sqrt(second * corrections[1]) + 1e-8)
            if shape.optimizer == "adamw":
                change += WEIGHT_DECAY * values
    return values - shape.learning_rate * change, first, second
