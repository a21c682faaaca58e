"""scikit-learn's MLP in float32, with its checks of the input turned off."""

from collections.abc import Iterator
from time import perf_counter

import numpy as np
import sklearn
from sklearn.neural_network import MLPClassifier, MLPRegressor

from benchmarks.training.shapes import MOMENTUM, Layers, Shape

ACTIVATIONS = {"relu": "relu", "sigmoid": "logistic", "tanh": "tanh", "identity": "identity"}


def epochs(shape: Shape, x: np.ndarray, y: np.ndarray, start: Layers) -> Iterator[tuple[float, float]]:
    if shape.dropout or shape.activation not in ACTIVATIONS or shape.optimizer not in ("sgd", "adam"):
        return
    sklearn.set_config(assume_finite=True, skip_parameter_validation=True)
    factor = 2 if shape.is_regression else 1  # Its squared error is halved.
    if shape.widths[-1] == 2:  # Two classes get one output: the difference of ours, which would move twice as fast.
        start = [*start[:-1], tuple(np.diff(values, axis=0) for values in start[-1])]
    model = (MLPRegressor if shape.is_regression else MLPClassifier)(
        hidden_layer_sizes=shape.widths[1:-1],
        activation=ACTIVATIONS[shape.activation],
        solver=shape.optimizer,
        alpha=0,
        batch_size=shape.batch,
        shuffle=shape.is_shuffled,
        learning_rate_init=shape.learning_rate * (factor if shape.optimizer == "sgd" else 1),
        momentum=MOMENTUM,
        nesterovs_momentum=False,
        random_state=np.random.RandomState(0),
    )
    # It takes no starting weights, so it first makes its own, and then has them and its optimizer replaced.
    y, classes = y.ravel(), {} if shape.is_regression else {"classes": np.arange(shape.widths[-1])}
    model.partial_fit(x[: shape.batch], y[: shape.batch], **classes)
    model.coefs_, model.intercepts_ = [weight.T.copy() for weight, _ in start], [bias.copy() for _, bias in start]
    del model._optimizer
    while True:
        began = perf_counter()
        model.partial_fit(x, y)
        yield perf_counter() - began, factor * model.loss_
