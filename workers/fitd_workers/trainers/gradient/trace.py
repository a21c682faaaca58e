"""One update, written out."""

from typing import Any

import numpy as np

from fitd.columns import Array
from fitd.specs.history import LayerValues, TraceStep
from fitd_workers.trainers.gradient.engine import Engine
from fitd_workers.trainers.gradient.problem import Problem


def trace_step(problem: Problem, engine: Engine, step: int, rows: Array, outputs: Array, loss: float) -> TraceStep:
    """Call it right after the update. Of an ensemble it shows the first network."""

    def by_layer(values: Array) -> list[LayerValues]:
        return [LayerValues(weight=_listed(one.weight), bias=_listed(one.bias)) for one in problem.network(values[0])]

    return TraceStep(
        step=step,
        rows=rows.tolist(),
        outputs=_listed(outputs),
        loss=_listed(np.array(loss)),
        gradients=by_layer(engine.gradient()),
        parameters=by_layer(engine.parameters()),
    )


def _listed(values: Array) -> Any:
    return np.where(np.isfinite(values), values.astype(object), np.array(None)).tolist()
