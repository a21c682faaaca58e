"""An alias's log: its requests with their answers, and their outcomes, in blocks of many rows.

A row of the database for each request would cost more than its prediction.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from time import time
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection, Row, bindparam, func, select

from fitd.data.limits import MIB
from fitd.errors import Conflict, InvalidInput, NotFound, quoted
from fitd.specs.watching import LogSettings, RequestLog
from fitd.store import refs
from fitd.store.blobs import CHUNK_BYTES, collector
from fitd.store.database import Database
from fitd.store.database.dialects import NOW
from fitd.store.resources import aliases, models
from fitd.store.resources.ownership import Caller
from fitd.store.tables import log_blocks, logs

Kind = Literal["predictions", "outcomes"]
_KINDS: tuple[Kind, ...] = ("predictions", "outcomes")
_STEP_BLOCKS = 200
_BY_ALIAS = select(logs).where(logs.c.alias == bindparam("alias"))


class ActiveLog(NamedTuple):
    id: str  # A log that is erased and started again has another, so late blocks of the old one find no home.
    key: str


@dataclass(frozen=True, slots=True)
class Block:
    log: str
    kind: Kind
    created_at: float  # the time of its first row
    rows: int
    keyless: int
    keys: bytes  # These three are laid out in `fitd_app.watching.blocks`.
    answers: bytes
    requests: bytes = b""

    @property
    def size(self) -> int:
        return len(self.keys) + len(self.answers) + len(self.requests)


def active(connection: Connection, alias: str) -> ActiveLog | None:
    row = connection.execute(_BY_ALIAS, {"alias": alias}).first()
    return None if row is None else ActiveLog(row.id, row.key)


def find(connection: Connection, alias: str) -> Row[Any]:
    if (row := connection.execute(_BY_ALIAS, {"alias": alias}).first()) is None:
        aliases.get(connection, alias)
        raise NotFound(
            f"The alias {quoted(alias)} keeps no log; start one with a PUT to its /log, or with `fitd log --key`.",
            code="no_log",
        )
    return row


def find_owned(connection: Connection, alias: str, caller: Caller) -> Row[Any]:
    caller.must_own(aliases.get(connection, alias).created_by, "alias", alias)
    return find(connection, alias)


def start(connection: Connection, alias: str, settings: LogSettings, caller: Caller) -> None:
    """Or change how much a log keeps."""
    aliases.lock(connection, alias)
    caller.must_own(aliases.get(connection, alias).created_by, "alias", alias)
    model = models.get(connection, alias)
    targets = [model.target] if isinstance(model.target, str) else model.target
    if settings.key in [*targets, *(one.name for one in model.features if one.shape)]:
        message = f"The key must name a row, as an id does, and {quoted(settings.key)} is the target or an array."
        raise InvalidInput(message, loc=["key"])
    if (earlier := active(connection, alias)) is None:
        new = {"id": refs.new_id("log"), "alias": alias, "size": 0, "dropped": 0, **dict(settings)}
        connection.execute(sa.insert(logs).values(created_at=NOW), new)
    elif earlier.key != settings.key:
        raise Conflict(
            f"The log of {quoted(alias)} has the key {quoted(earlier.key)}; to use another, erase the log first.",
            code="other_key",
        )
    else:
        connection.execute(sa.update(logs).where(logs.c.id == earlier.id).values(dict(settings)))


def get(connection: Connection, alias: str) -> RequestLog:
    log = find(connection, alias)
    sums = select(*(func.coalesce(func.sum(log_blocks.c[name]), 0) for name in ("rows", "keyless", "size")))
    (rows, keyless, size), (outcomes, _, more) = (
        connection.execute(sums.where(*_unexpired(log, kind))).one() for kind in _KINDS
    )
    counted = {"rows": rows, "rows_without_key": keyless, "outcomes": outcomes, "bytes": size + more}
    return RequestLog.model_validate({**log._asdict(), **counted, "rows_dropped": log.dropped})


def stop(connection: Connection, alias: str, caller: Caller) -> None:
    """Nothing more is added or read. `erase_due` then erases it."""
    connection.execute(sa.update(logs).where(logs.c.id == find_owned(connection, alias, caller).id).values(alias=None))


def add(connection: Connection, log: str, blocks: Sequence[Block], dropped: int = 0) -> bool:
    """Whether the log is now too large. Nothing is added to one that has been stopped."""
    grown = {"size": logs.c.size + sum(one.size for one in blocks), "dropped": logs.c.dropped + dropped}
    growing = sa.update(logs).where(logs.c.id == log, logs.c.alias.is_not(None)).values(grown)
    if (row := connection.execute(growing.returning(logs.c.size, logs.c.max_mb)).first()) is None:
        return False
    if blocks:
        names = [name for name in log_blocks.c.keys() if name != "seq"]  # noqa: SIM118
        connection.execute(sa.insert(log_blocks), [{name: getattr(one, name) for name in names} for one in blocks])
    return bool(row.size > row.max_mb * MIB)


def blocks(db: Database, log: Row[Any], kind: Kind) -> Iterator[Any]:
    """Their `seq`, `keys` and `answers`, oldest first. No connection is held meanwhile."""
    query = select(log_blocks.c.seq, log_blocks.c["keys"], log_blocks.c.answers).where(*_unexpired(log, kind))
    query, after = query.order_by(log_blocks.c.seq).limit(_STEP_BLOCKS), 0
    while True:
        with db.read() as connection:
            page = connection.execute(query.where(log_blocks.c.seq > after)).all()
        yield from page
        if len(page) < _STEP_BLOCKS:
            return
        after = page[-1].seq


def requests(connection: Connection, seq: int) -> bytes | None:
    """None if the block has just been erased."""
    found: bytes | None = connection.scalar(select(log_blocks.c.requests).where(log_blocks.c.seq == seq))
    return found


def erase_due(db: Database) -> Iterator[None]:
    """Erases stopped logs, and from the others what is too old or too much. It yields between transactions."""
    with db.read() as connection:
        known = connection.scalars(select(logs.c.id)).all()
    was_stopped = False
    for log_id in known:
        while True:
            with db.read() as connection:
                log = connection.execute(select(logs).where(logs.c.id == log_id)).first()
                due = [] if log is None else _due(connection, log)
            if log is None or (not due and log.alias is not None):
                break
            was_stopped |= log.alias is None
            with db.write() as connection:
                _erase(connection, log, due)
            yield
    if was_stopped and db.file:  # The write-ahead log still holds the rows.
        yield from collector.shrink_sqlite(db, freed=1)


def _due(connection: Connection, log: Row[Any]) -> list[Any]:
    """A few megabytes of its oldest blocks, of either kind: an outcome before the first prediction can join none."""
    excess, parts = log.size - log.max_mb * MIB, log_blocks.c
    query = select(parts.seq, parts.created_at, parts.size).where(parts.log == log.id).order_by(parts.seq)
    each = (connection.execute(query.where(parts.kind == kind).limit(_STEP_BLOCKS)).all() for kind in _KINDS)
    oldest = sorted(chain.from_iterable(each), key=lambda one: one.seq)[:_STEP_BLOCKS]
    return [
        one
        for one, before in zip(oldest, accumulate((one.size for one in oldest), initial=0), strict=False)
        if before < CHUNK_BYTES and (log.alias is None or before < excess or one.created_at <= _expiry(log))
    ]


def _erase(connection: Connection, log: Row[Any], due: Sequence[Any]) -> None:
    if not due:
        connection.execute(sa.delete(logs).where(logs.c.id == log.id))
        return
    connection.execute(select(logs.c.id).where(logs.c.id == log.id).with_for_update())  # in the order of `add`
    deleting = sa.delete(log_blocks).where(log_blocks.c.seq.in_([one.seq for one in due]))
    gone = connection.execute(deleting.returning(*log_blocks.c["kind", "created_at", "rows", "size"])).all()
    early = sum(one.rows for one in gone if one.kind == "predictions" and one.created_at > _expiry(log))
    shrunk = {"size": logs.c.size - sum(one.size for one in gone), "dropped": logs.c.dropped + early}
    connection.execute(sa.update(logs).where(logs.c.id == log.id).values(shrunk))


def _expiry(log: Row[Any]) -> float:
    return float(time() - log.days * 86_400)


def _unexpired(log: Row[Any], kind: Kind) -> list[sa.ColumnElement[bool]]:
    return [log_blocks.c.log == log.id, log_blocks.c.kind == kind, log_blocks.c.created_at > _expiry(log)]
