"""The tables. `seq` orders rows by age and is never reused; times are seconds since 1970."""

import re
from typing import Any

import sqlalchemy as sa
from pydantic_core import from_json, to_json
from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, Table

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


class Text(sa.TypeDecorator[str]):
    """Text that may come straight from a URL. No name holds a control character, so a look-up just finds nothing."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and _UNSTORABLE.sub("\x1a", value)


class Json(sa.TypeDecorator[Any]):
    """Takes pydantic models too. It is text on Postgres as well, whose jsonb reorders keys and refuses NUL."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> str | None:
        return None if value is None else to_json(value, inf_nan_mode="null").decode()

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> Any:
        return None if value is None else from_json(value)


metadata = sa.MetaData()


def _listed(name: str, *parts: sa.schema.SchemaItem) -> Table:
    """A table that can be listed in pages, newest first."""
    return Table(
        name,
        metadata,
        Column("seq", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
        Column("created_at", Double, nullable=False),
        Column("created_by", Text),
        *parts,
        sqlite_autoincrement=True,
    )


def _partial(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    return Index(name, *columns, unique=unique, sqlite_where=sa.text(where), postgresql_where=sa.text(where))


blobs = Table(
    "blobs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("owner", Text),  # the id of a dataset, job or model; null before publishing and after deletion
    Column("kind", Text),
    Column("size", BigInteger, nullable=False),
    Column("expires_at", Double),  # null while it has an owner
    Index("blobs_by_owner", "owner", "kind", unique=True),
    _partial("blobs_by_expiry", "expires_at", where="expires_at IS NOT NULL"),
)

chunks = Table(
    "chunks",
    metadata,
    Column("blob", Text, primary_key=True),
    Column("start", BigInteger, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

attachments = Table(
    "attachments",
    metadata,
    Column("model", Text, primary_key=True),
    Column("kind", Text, primary_key=True),  # of the model's blob that it completes
    Column("sha256", Text, primary_key=True),  # the owner of its own blob
    Index("attachments_by_hash", "sha256"),
)

datasets = _listed(
    "datasets",
    Column("id", Text, nullable=False, unique=True),
    Column("name", Text),
    Column("profile", Json, nullable=False),
    Column("version", Integer, nullable=False, server_default="1"),
    Column("rows", BigInteger),  # as in the profile, which is slow to read
    Column("appended_to", Text),
    Column("sha256", Text),
    Column("filename", Text),
    Column("tags", Json, nullable=False, server_default="{}"),
    Column("note", Text),
    Index("datasets_by_version", "name", "version", unique=True),
    Index("datasets_by_name", "name", "seq"),
)

# A row outlives the name's datasets, so that `NAME@3` never comes to mean other rows.
dataset_names = Table(
    "dataset_names",
    metadata,
    Column("name", Text, primary_key=True),
    Column("last_version", Integer, nullable=False),
)

# An appended version's blob holds only its new rows. It and its row here stay while any version starts with them.
appends = Table(
    "appends",
    metadata,
    Column("dataset", Text, primary_key=True),
    Column("base", Text, nullable=False),
    Index("appends_by_base", "base"),
)

jobs = _listed(
    "jobs",
    Column("id", Text, nullable=False, unique=True),
    Column("status", Text, nullable=False),
    Column("rank", Integer, nullable=False),  # minus the priority, so that the queue's order is ascending throughout
    Column("needs_gpu", Boolean, nullable=False),
    Column("gpu_saving", Double, nullable=False, default=0.0),  # estimated seconds, for device `auto`
    Column("dataset", Text, nullable=False),
    Column("dataset_name", Text),
    Column("note", Text),
    Column("parent", Text),  # the model that it continues from
    Column("sweep", Text),
    Column("alias", Text),
    Column("by_admin", Boolean, nullable=False),
    Column("attempt", Integer, nullable=False, default=0),
    Column("crashes", Integer, nullable=False, default=0),
    Column("worker", Text),
    Column("lease_until", Double),  # while queued: until when another job's worker is making room for it
    Column("device", Text),
    Column("epoch", BigInteger, nullable=False, default=0),
    Column("checkpoint_epoch", BigInteger, nullable=False, default=0),
    Column("eta_seconds", Double),
    Column("stage", Text),
    Column("pace", Json),  # `fit`, `fits` and `share` of its Progress
    Column("started_at", Double),
    Column("finished_at", Double),
    Column("model", Text),
    Column("warnings", Json, nullable=False),
    Column("result", Json),  # the fields of a Job that only its end fills in
    Column("spec", Json, nullable=False),
    Column("owner", Text, nullable=False, server_default=""),  # `created_by`, or empty: whose share of the workers
    Column("next_turn_at", Double),  # its owner's place in line; see `fitd.store.queue.fairness`
    Column("batch", Text),  # the first of the trials that gave way together on a GPU, and so resume together
    Index("jobs_by_status", "status", "seq"),
    Index("jobs_by_dataset", "dataset", "seq"),
    Index("jobs_by_dataset_name", "dataset_name", "seq"),
    _partial("jobs_by_parent", "parent", where="parent IS NOT NULL"),
    _partial("jobs_by_sweep", "sweep", "status", where="sweep IS NOT NULL"),
    # Without `status`: Postgres drops a condition that the predicate implies, and could then not seek by the rest.
    _partial("jobs_in_line", "needs_gpu", "owner", "rank", "seq", where="status = 'queued'"),
    _partial("jobs_by_turn", "owner", "next_turn_at", where="next_turn_at IS NOT NULL"),
)

sweeps = _listed(
    "sweeps",
    Column("id", Text, nullable=False, unique=True),
    Column("status", Text, nullable=False),  # "running" from the start; it shows as queued until a trial is claimed
    Column("dataset", Text, nullable=False),
    Column("parent", Text),
    Column("alias", Text),
    Column("by_admin", Boolean, nullable=False),
    Column("metric", Text, nullable=False),
    Column("prunes", Boolean, nullable=False),
    Column("planned", Integer, nullable=False),  # counts of trials, as are the next two
    Column("made", Integer, nullable=False),
    Column("ended", Integer, nullable=False),
    Column("best", Integer),  # a trial's number
    Column("best_value", Double),
    Column("finished_at", Double),
    Column("warnings", Json, nullable=False),
    Column("error", Json),
    Column("promotion", Json),
    Column("plan", Json, nullable=False),
    _partial("sweeps_unfinished", "seq", where="status = 'running'"),
)

trials = Table(
    "trials",
    metadata,
    Column("sweep", Text, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("job", Text, nullable=False, unique=True),
    Column("point", Json, nullable=False),
    Column("params", Json, nullable=False),
    Column("status", Text),  # null until it ends; until then its job's status is shown
    Column("value", Double),
    Column("model", Text),
    Column("curve", Json),  # what pruning compares later trials with
    Column("contest", Json),  # under `promote_if`: the model that it was compared with, and whether it won
)

history = Table(
    "history",
    metadata,
    Column("job", Text, primary_key=True),
    Column("last_epoch", BigInteger, primary_key=True),
    Column("points", Json, nullable=False),
)

models = _listed(
    "models",
    Column("id", Text, nullable=False, unique=True),
    Column("job", Text, unique=True),
    Column("dataset", Text),
    Column("tags", Json, nullable=False),
    Column("summary", Json, nullable=False),
    Column("importance", Json),
    Column("spec", Json),
    Column("data", Json),
    Column("dataset_name", Text),
    Column("note", Text),
    Index("models_by_dataset", "dataset", "seq"),
    Index("models_by_dataset_name", "dataset_name", "seq"),
)

tags = Table(
    "tags",
    metadata,
    Column("noun", Text, primary_key=True),  # the table that `seq` points into; "jobs.target" for jobs' targets
    Column("label", Text, primary_key=True),  # each tag has two rows: "key" and "key=value"
    Column("seq", BigInteger, primary_key=True),
)

aliases = _listed(
    "aliases",
    Column("name", Text, nullable=False, unique=True),
    Column("model", Text, nullable=False),
    Index("aliases_by_model", "model"),
)

moves = _listed(
    "moves",
    Column("alias", Text, nullable=False),
    Column("model", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("back_to", BigInteger),  # the move that a rollback returns to
    Index("moves_by_alias", "alias", "seq"),
)

traffic = Table(
    "traffic",
    metadata,
    Column("seq", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("model", Text, nullable=False),
    Column("until", Double, nullable=False),  # the time of its last row
    Column("span", Integer, nullable=False),  # the seconds that it was summed over; 0 as a process wrote it
    Column("rows", BigInteger, nullable=False),
    Column("counts", LargeBinary, nullable=False),  # int64, compressed; see `fitd.model.distribution.Binning`
    Index("traffic_by_model", "model", "until"),
    Index("traffic_by_span", "span", "until"),
    sqlite_autoincrement=True,
)

logs = Table(
    "logs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("alias", Text, unique=True),  # null while it is being erased
    Column("key", Text, nullable=False),
    Column("days", Double, nullable=False),
    Column("max_mb", BigInteger, nullable=False),
    Column("size", BigInteger, nullable=False),  # of its blocks
    Column("dropped", BigInteger, nullable=False),  # rows
    Column("created_at", Double, nullable=False),
)

log_blocks = Table(
    "log_blocks",
    metadata,
    Column("seq", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("log", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("rows", Integer, nullable=False),
    Column("keyless", Integer, nullable=False),
    Column("size", BigInteger, nullable=False),
    # From the most read to the least, as SQLite reaches a column through those before it.
    Column("keys", LargeBinary, nullable=False),
    Column("answers", LargeBinary, nullable=False),
    Column("requests", LargeBinary, nullable=False),
    Index("log_blocks_by_log", "log", "kind", "seq"),
    sqlite_autoincrement=True,
)

tokens = _listed(
    "tokens",
    Column("id", Text, nullable=False, unique=True),
    Column("role", Text, nullable=False),
    # A deleted token leaves its row with these two null, so that the service never opens up again.
    Column("name", Text, unique=True),
    Column("hash", Text, unique=True),
)

idempotency_keys = Table(
    "idempotency_keys",
    metadata,
    Column("hash", Text, primary_key=True),
    Column("fingerprint", Text, nullable=False),
    Column("result", Text),
    Column("expires_at", Double, nullable=False),
    Index("idempotency_keys_by_expiry", "expires_at"),
)

workers = Table(
    "workers",
    metadata,
    Column("id", Text, primary_key=True),
    Column("host", Text, nullable=False),
    Column("pid", Integer, nullable=False),
    Column("device", Text, nullable=False),
    Column("memory_bytes", BigInteger, nullable=False),
    Column("expires_at", Double, nullable=False),
    Column("core_group", Text),
)
