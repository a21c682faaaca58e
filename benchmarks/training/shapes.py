"""The networks that are trained, and their rows."""

import random
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, get_args

import numpy as np

from fitd.specs.hyperparameters import Optimizer
from fitd.specs.network import Activation

LEVELS = 25  # of each category of a one-hot shape
INKED = 0.2  # the share of an image's pixels that are not zero, as in handwritten digits
MOMENTUM = 0.9  # of SGD
WEIGHT_DECAY = 0.01  # of AdamW
SMALL_WEIGHTS = 10_000  # A network with no more is "small", and has the higher target.

Layers = list[tuple[np.ndarray, np.ndarray]]  # weight [outputs, inputs] and bias [outputs]


@dataclass(frozen=True)
class Shape:
    widths: tuple[int, ...]  # inputs first. One output means regression.
    batch: int
    rows: int  # a multiple of the batch
    optimizer: Optimizer = "adam"
    activation: Activation = "relu"
    dropout: float = 0.0
    inputs: Literal["numbers", "one-hot", "images"] = "numbers"
    held_to_peak: bool = False
    over_loops: float | None = None  # a further target, against torch and scikit-learn alone
    drawn: bool = False

    @property
    def name(self) -> str:
        words = [
            "-".join(map(str, self.widths)),
            f"batch {self.batch}" if self.is_shuffled else "full batch",
            self.optimizer != "adam" and self.optimizer,
            self.activation != "relu" and self.activation,
            self.dropout and f"dropout {self.dropout}",
            self.inputs != "numbers" and self.inputs,
        ]
        return ", ".join(filter(None, words)) + " (random)" * self.drawn

    @property
    def is_shuffled(self) -> bool:
        """The order within one full batch changes nothing, so no side spends time on it."""
        return self.batch < self.rows

    @property
    def is_regression(self) -> bool:
        return self.widths[-1] == 1

    @property
    def learning_rate(self) -> float:
        is_steady = self.batch >= 16 and not self.is_regression  # Other shapes can diverge at the higher rate.
        return 0.01 if self.optimizer in ("sgd", "adagrad") and is_steady else 0.001

    @property
    def weights(self) -> int:
        return sum(inputs * outputs for inputs, outputs in pairwise(self.widths))

    @property
    def flops(self) -> int:
        """Of an epoch's products: three for each layer, but two for the first, whose inputs need no gradient."""
        return 2 * self.rows * (3 * self.weights - self.widths[0] * self.widths[1])


# Rows are set so that the slowest peer needs some tenths of a second for an epoch.
FIXED = [
    Shape((4, 8, 3), 1, 2_000, "sgd", "tanh"),
    Shape((16, 64, 64, 2), 64, 20_480, over_loops=8),
    Shape((10, 32, 32, 1), 16, 12_800, "rmsprop", "sigmoid"),
    Shape((30, 64, 64, 5), 32, 12_800, "adagrad", "leaky_relu"),
    Shape((20, 64, 32, 2), 20_000, 20_000),
    Shape((50, 128, 128, 2), 128, 25_600, "adamw", "gelu", 0.1),
    Shape((64, 128, 128, 128, 4), 512, 40_960, "sgd", "silu"),
    Shape((500, 64, 2), 128, 20_480, inputs="one-hot"),
    Shape((784, 10), 64, 19_200),
    Shape((784, 128, 10), 64, 12_800, dropout=0.2, inputs="images"),
    Shape((784, 256, 128, 10), 128, 19_200, held_to_peak=True, over_loops=1.5),
    Shape((100, 256, 256, 2), 256, 25_600, held_to_peak=True),
    Shape((256, 1024, 1024, 10), 512, 5_120, held_to_peak=True),
    Shape((32, 128, 32, 1), 256, 51_200, activation="identity"),
]
QUICK = [
    Shape((4, 8, 3), 16, 640, "sgd", "tanh"),
    Shape((50, 16, 1), 32, 640, "rmsprop", "leaky_relu", 0.1, "one-hot"),
    Shape((784, 8, 2), 64, 640, inputs="images", held_to_peak=True),
]


def drawn(seed: int, count: int) -> list[Shape]:
    chance = random.Random(seed)

    def between(low: int, high: int) -> int:
        return round(low * (high / low) ** chance.random())

    shapes = []
    for _ in range(count):
        hidden = [between(16, 400) for _ in range(chance.randint(1, 3))]
        batch = between(4, 1000)
        shapes.append(
            Shape(
                (between(5, 500), *hidden, chance.choice([1, 2, 3, 7, 20])),
                batch,
                batch * min(300, 20_000 // batch),
                chance.choice(get_args(Optimizer)),
                chance.choice(get_args(Activation)),
                chance.choice([0.0, 0.0, 0.2]),
                drawn=True,
            )
        )
    return shapes


def examples(shape: Shape, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The inputs as a user holds them, the same as a network sees them, and a noisy target that can be learnt."""
    chance, rows, width = np.random.default_rng(seed), shape.rows, shape.widths[0]
    match shape.inputs:
        case "numbers":
            held = x = chance.standard_normal((rows, width), np.float32)
        case "one-hot":
            held = chance.integers(LEVELS, size=(rows, width // LEVELS))
            x = np.eye(LEVELS, dtype=np.float32)[held].reshape(rows, width)
        case "images":
            pixels = chance.integers(256, size=(rows, width), dtype=np.uint8) * (chance.random((rows, width)) < INKED)
            held, x = pixels.reshape(rows, 28, 28), pixels / np.float32(255)
    scores = x @ chance.standard_normal((width, shape.widths[-1]), np.float32)
    scores = (scores - scores.mean(axis=0)) / scores.std(axis=0) + chance.standard_normal(scores.shape, np.float32) / 2
    return held, x, scores if shape.is_regression else scores.argmax(axis=1)
