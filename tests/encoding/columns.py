"""Encodings fitted on columns that lie in memory."""

import numpy as np

from fitd.encoding.base import FitOptions, TrainingColumn
from fitd.specs.job import Preprocessing


def fitted(kind, name, values, *, rows=None, intercept=True, reference=False, **preprocessing):
    rows = np.arange(len(values)) if rows is None else rows

    def chunks(most):
        return (values[rows[at : at + most]] for at in range(0, len(rows), most))

    column = TrainingColumn(name, rows, lambda: values, chunks, supervise=None, held_out=None)
    return list(kind.fit(column, FitOptions(Preprocessing(**preprocessing), intercept, reference)))
