"""Counts of what each model was asked and answered. Older counts are summed over longer spans, and then dropped."""

import zlib
from collections import defaultdict
from collections.abc import Iterable
from time import time
from typing import Any

import numpy as np
import sqlalchemy as sa
from sqlalchemy import Connection, Row, exists, select

from fitd.columns import Array
from fitd.store.database import Database
from fitd.store.tables import aliases, models, traffic

DAY = 86_400
# In seconds: a span, and the age from which counts are summed over it. At the first age they are dropped.
_SPANS = ((0, 400 * DAY), (DAY, 8 * DAY), (3600, 3 * 3600), (60, 300))
_STEP_ROWS = 500
_HOLD = select(models.c.id).with_for_update(read=True, key_share=True)


def add(connection: Connection, model: str, moment: float, rows: int, counts: Array, span: int = 0) -> None:
    """Nothing is kept for a model that has been deleted."""
    if connection.scalar(_HOLD.where(models.c.id == model)):
        packed = zlib.compress(counts.astype("<i8").tobytes(), 1)
        entry = {"model": model, "until": moment, "span": span, "rows": rows, "counts": packed}
        connection.execute(sa.insert(traffic), entry)


def total(connection: Connection, model: str, since: float, size: int) -> tuple[int, Array]:
    """The rows and their counts. A span that `since` falls into counts whole, unless all its rows came before."""
    query = select(traffic.c.rows, traffic.c.counts).where(traffic.c.model == model, traffic.c.until >= since)
    rows, counts = _summed(connection.execute(query))
    return rows, counts if rows else np.zeros(size, np.int64)


def busy_aliases(connection: Connection, since: float) -> dict[str, str]:
    """From each alias whose model has had traffic to that model."""
    is_busy = exists().where(traffic.c.model == aliases.c.model, traffic.c.until >= since)
    return {row.name: row.model for row in connection.execute(select(aliases.c.name, aliases.c.model).where(is_busy))}


def compact(db: Database) -> bool:
    """One small step, which any number of processes may take at once. False if there was nothing to do."""
    now = time()
    for span, age in _SPANS:
        shorter = [0, *(one for one, _ in _SPANS if one < span or not span)]
        before = (now - age) // span * span if span else now - age
        due = select(traffic.c.seq).where(traffic.c.span.in_(shorter), traffic.c.until < before).limit(_STEP_ROWS)
        with db.read() as connection:
            if not (found := connection.scalars(due).all()):
                continue
        with db.write(durable=False) as connection:
            groups, is_due = defaultdict(list), traffic.c.seq.in_(found)
            # The models before their counts, as deleting a model takes them, or each could wait for the other.
            connection.execute(_HOLD.where(models.c.id.in_(select(traffic.c.model).where(is_due)))).all()
            for row in connection.execute(sa.delete(traffic).where(is_due).returning(traffic)).all():
                if span:
                    groups[row.model, row.until // span].append(row)
            for (model, _), group in groups.items():
                add(connection, model, max(row.until for row in group), *_summed(group), span)
        return True
    return False


def _summed(entries: Iterable[Row[Any]]) -> tuple[int, Array]:
    rows, counts = 0, np.zeros((), np.int64)
    for entry in entries:
        rows, counts = rows + entry.rows, counts + np.frombuffer(zlib.decompress(entry.counts), "<i8")
    return rows, counts
