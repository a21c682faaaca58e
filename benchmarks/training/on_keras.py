"""Keras's `fit` on JAX, compiled, with many steps an execution and the constants of torch's optimizers."""

import os
from collections.abc import Iterator
from functools import partial
from time import perf_counter

import numpy as np

from benchmarks.training.shapes import MOMENTUM, WEIGHT_DECAY, Layers, Shape
from fitd.specs.network import LEAKY_SLOPE

os.environ["KERAS_BACKEND"] = "jax"
import keras

STEPS_AN_EXECUTION = 64
ACTIVATIONS = {"leaky_relu": partial(keras.ops.leaky_relu, negative_slope=LEAKY_SLOPE), "identity": None}
OPTIMIZERS = {  # Keras adds epsilon under the root in Adagrad and RMSprop, so there it is the square of torch's.
    "sgd": partial(keras.optimizers.SGD, momentum=MOMENTUM),
    "adam": partial(keras.optimizers.Adam, epsilon=1e-8),
    "adamw": partial(keras.optimizers.AdamW, epsilon=1e-8, weight_decay=WEIGHT_DECAY),
    "adagrad": partial(keras.optimizers.Adagrad, initial_accumulator_value=0, epsilon=1e-20),
    "rmsprop": partial(keras.optimizers.RMSprop, rho=0.99, epsilon=1e-16),
}


class _Stopwatch(keras.callbacks.Callback):
    """Times the epoch alone, since a user calls `fit` once for all epochs."""

    def on_epoch_begin(self, epoch: int, logs: dict | None = None) -> None:
        self.began = perf_counter()

    def on_epoch_end(self, epoch: int, logs: dict) -> None:
        self.loss = float(logs["loss"])
        self.seconds = perf_counter() - self.began


def epochs(shape: Shape, x: np.ndarray, y: np.ndarray, start: Layers) -> Iterator[tuple[float, float]]:
    keras.utils.set_random_seed(0)
    layers = [keras.Input(shape.widths[:1])]
    for units in shape.widths[1:-1]:
        layers.append(keras.layers.Dense(units, ACTIVATIONS.get(shape.activation, shape.activation), True, "zeros"))
        if shape.dropout:
            layers.append(keras.layers.Dropout(shape.dropout))
    model = keras.Sequential([*layers, keras.layers.Dense(shape.widths[-1], kernel_initializer="zeros")])
    model.set_weights([values for weight, bias in start for values in (weight.T, bias)])
    model.compile(
        OPTIMIZERS[shape.optimizer](shape.learning_rate),
        "mse" if shape.is_regression else keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        steps_per_execution=STEPS_AN_EXECUTION,
        jit_compile=True,
    )
    stopwatch, chance = _Stopwatch(), np.random.default_rng(0)
    while True:
        rows = chance.permutation(len(x))  # Every `fit` would start with the same order, and so learn it by heart.
        model.fit(x[rows], y[rows], batch_size=shape.batch, shuffle=shape.is_shuffled, callbacks=[stopwatch], verbose=0)
        yield stopwatch.seconds, stopwatch.loss
