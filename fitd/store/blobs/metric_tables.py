"""Confusion matrices can be megabytes, so metrics with long tables are stored as a blob beside a job's or model's row.

Lists, waits and predictions then never read them. In the row, the tables are null.
"""

import orjson
from sqlalchemy import Connection

from fitd.metrics.confusion import with_matrix
from fitd.specs.metrics import Metrics, Scores
from fitd.store import blobs, refs

MAX_LINES_IN_ROW = 20  # classes or targets
_PARTS = ("train", "validation", "test", "baseline")
_TABLES = ("per_class", "confusion_matrix", "confusion_cells", "targets")


def set_apart(connection: Connection, owner: str, metrics: Metrics) -> Metrics:
    """The metrics for the owner's row."""
    parts = {name: scores for name, scores in metrics if isinstance(scores, Scores)}
    if all(len(getattr(one, table) or ()) <= MAX_LINES_IN_ROW for one in parts.values() for table in _TABLES):
        return metrics
    blob = blobs.Staged(refs.new_id("blob"), 0, metrics.model_dump_json().encode())
    blobs.publish(connection, blob, owner, "metrics")
    return metrics.model_copy(update={name: _without_tables(scores) for name, scores in parts.items()})


def _without_tables(scores: Scores) -> Scores:
    return scores.model_copy(update=dict.fromkeys(scores.model_fields_set.intersection(_TABLES)))


def are_apart(metrics: Metrics | None) -> bool:
    if metrics is None:
        return False
    return any(getattr(metrics.train, table) is None for table in metrics.train.model_fields_set.intersection(_TABLES))


def whole_text(connection: Connection, owner: str) -> bytes | None:
    """The metrics as JSON, if they were set apart."""
    return blobs.read(connection, owner, "metrics")


def with_matrices(text: bytes) -> object:
    """That JSON as orjson should put it in a reply. What holds its matrices already is megabytes, and is not parsed."""
    if b'"confusion_cells":' not in text:
        return orjson.Fragment(text)
    parts = orjson.loads(text)
    return parts | {name: with_matrix(parts[name]) for name in _PARTS if parts.get(name)}
