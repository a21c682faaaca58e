"""Read handwritten digits by softmax regression, beside scikit-learn.

python examples/softmax_digits.py [NPZ]

NPZ is MNIST as Keras stores it. Without it, scikit-learn's 1,797 small digits are used.
"""

import sys

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

from fitd import Client

if len(sys.argv) > 1:
    arrays = np.load(sys.argv[1])
    x_train, x_test, y_train, y_test = (arrays[name] for name in ("x_train", "x_test", "y_train", "y_test"))
else:
    digits = load_digits()
    pixels = (digits.images * 255 / 16).astype(np.uint8)
    x_train, x_test, y_train, y_test = train_test_split(pixels, digits.target, random_state=0)

parts = np.repeat(["train", "test"], [len(x_train), len(x_test)])
job = Client().train(
    {"x": np.concatenate([x_train, x_test]), "y": np.concatenate([y_train, y_test]), "part": parts},
    "y",
    model={"type": "softmax_regression", "init": "kaiming_normal"},
    hyperparameters={
        "optimizer": "adam",
        "loss": "nll",
        "learning_rate": 0.01,
        "schedule": {"type": "one_cycle"},
        "batch_size": 64,
        "epochs": max(1, 60_000 // len(x_train)),  # one on MNIST, and as many steps on a smaller set
    },
    preprocessing={"scale": "pixel"},
    split={"column": "part"},
)
print(f"epochs: {job.progress.epoch}")
print(f"fitd: {job.metrics.test.accuracy:.4f}")

peer = LogisticRegression(max_iter=1000).fit(x_train.reshape(len(x_train), -1) / 255, y_train)
print(f"scikit-learn: {peer.score(x_test.reshape(len(x_test), -1) / 255, y_test):.4f}")
