"""Predictions as a file of JSON, CSV or Excel, written a batch at a time."""

import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import orjson

from fitd.data.output import OutputBatch
from fitd.data.parsing.names import unique_names
from fitd.data.parsing.values import as_text, as_written
from fitd.model.trained import Prediction
from fitd.specs.base import Label, Notice
from fitd.specs.dataset import ColumnSchema, DecimalMark
from fitd.specs.model import ModelInfo


def write_json(
    file: IO[bytes],
    model_id: str,
    predictions: Iterable[Prediction],
    scratch: Path,
    warnings: Callable[[], list[Notice]] | None = None,
    files: Sequence[str] | None = None,
) -> None:
    """The reply that one prediction of all the rows would give. `warnings` replaces the last batch's, after it."""
    with ExitStack() as stack:
        spools: dict[str, IO[bytes]] = {}  # for each field that has an item for each row
        for prediction in predictions:
            reply = prediction.reply(model_id)
            for name in [name for name in reply if name not in ("model", "classes", "warnings")]:
                if name in spools:
                    spools[name].write(b",")
                else:
                    spools[name] = stack.enter_context(TemporaryFile(dir=scratch))
                spools[name].write(orjson.dumps(reply.pop(name), option=orjson.OPT_SERIALIZE_NUMPY)[1:-1])
        file.write(b'{"model":%s,' % orjson.dumps(reply.pop("model")))
        for name, spool in spools.items():
            file.write(b'"%s":[' % name.encode())
            append(file, spool)
            file.write(b"],")
    if files:
        reply["files"] = files
    if warnings:
        reply["warnings"] = [one.model_dump() for one in warnings()]
    file.write(orjson.dumps(reply)[1:])


def append(file: IO[bytes], spool: IO[bytes]) -> None:
    spool.seek(0)
    shutil.copyfileobj(spool, file)


def table_header(
    summary: ModelInfo, target: ColumnSchema, kept: Sequence[str], reasons: Sequence[str], *, with_interval: bool
) -> list[str]:
    """A kept column is renamed if it has the name of one of the prediction's."""
    if summary.classes is not None:
        names = ["prediction", *(f"probability_{as_written(target, one)}" for one in summary.classes)]
    else:
        endings = [""] if isinstance(summary.target, str) else [f"_{name}" for name in summary.target]
        stems = ("prediction", "lower", "upper") if with_interval else ("prediction",)
        names = [stem + ending for stem in stems for ending in endings]
    names += reasons
    unique, _ = unique_names([*names, *kept])
    return unique[len(names) :] + unique[: len(names)]


def table_columns(prediction: Prediction, target: ColumnSchema, decimal: DecimalMark | None) -> OutputBatch:
    """Given the `decimal` mark of a text file, labels are spelled as the training file spelled them."""
    numbers = [prediction.probabilities, prediction.lower, prediction.upper]
    labels: list[Sequence[Label | None]] = []
    if not isinstance(prediction.predictions, list):
        numbers.insert(0, prediction.predictions)
    elif decimal:
        spelled = {one: _spelled(target, one, decimal) for one in prediction.classes or ()}
        labels = [[None if label is None else spelled[label] for label in prediction.predictions]]
    else:
        labels = [prediction.predictions]
    matrices = [one if one.ndim == 2 else one[:, None] for one in numbers if one is not None]
    return [*labels, *(column for matrix in matrices for column in matrix.T)]


def _spelled(schema: ColumnSchema, label: Label, decimal: DecimalMark) -> Label:
    text = as_written(schema, label)
    has_other_mark = ("." if decimal == "," else ",") in text and not isinstance(label, str)
    return label if has_other_mark or text == as_text(label) else text
