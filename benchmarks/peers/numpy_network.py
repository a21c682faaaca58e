"""The model that MLServer and MLflow serve: fitd's `npz` export in plain NumPy, the least that either could run."""

import os

import numpy as np

with np.load(os.environ["WEIGHTS"]) as file:
    LAYERS = [(file[f"{index}.weight"].T.copy(), file[f"{index}.bias"]) for index in (0, 2, 4)]


def probabilities(x: np.ndarray) -> np.ndarray:
    for weight, bias in LAYERS[:-1]:
        x = np.maximum(x @ weight + bias, 0)
    logits = x @ LAYERS[-1][0] + LAYERS[-1][1]
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)
