"""The trainer of `text`: one factor for each column's held-out scores, and a bias for each output."""

import time

import numpy as np

from fitd.encoding.supervised.stacking import Labels, stack
from fitd.families.dense.network import DenseNetworks, Layer
from fitd_workers.trainers.base import Fit, FitTask
from fitd_workers.training.monitor import Monitor


def fit(task: FitTask, monitor: Monitor) -> Fit:
    rows, target, began = task.data.scaled_parts["train"].whole(monitor), task.data.target, time.perf_counter()
    outputs, weight = len(target.outputs()), np.ones(len(rows)) if rows.weight is None else rows.weight
    by_column = rows.x.reshape(len(rows), -1, outputs).swapaxes(0, 1)
    found = stack(by_column, Labels(target.head, outputs, rows.y, weight))
    layer = Layer(np.kron(found.shares, np.eye(outputs)).astype(np.float32), found.bias.astype(np.float32), "identity")
    return Fit(DenseNetworks([[layer]]), task.spec.model, "exact", "solved", time.perf_counter() - began)
