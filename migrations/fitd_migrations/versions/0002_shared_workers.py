"""Each token has its own line in the queue, workers say which cores they share, and long metrics leave their rows."""

import hashlib
import io
import json
import secrets
from collections.abc import Iterator
from typing import Any
from zipfile import ZipFile

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _create_traffic_and_logs()
    op.drop_index("jobs_for_cpus", "jobs")
    op.drop_index("jobs_for_gpus", "jobs")
    op.add_column("jobs", sa.Column("owner", sa.Text(), nullable=False, server_default=""))
    op.add_column("jobs", sa.Column("next_turn_at", sa.Double()))
    op.add_column("jobs", sa.Column("batch", sa.Text()))
    op.add_column("jobs", sa.Column("stage", sa.Text()))
    op.add_column("jobs", sa.Column("pace", sa.Text()))
    op.create_table(
        "attachments", *(sa.Column(name, sa.Text(), primary_key=True) for name in ("model", "kind", "sha256"))
    )
    op.create_index("attachments_by_hash", "attachments", ["sha256"])
    op.add_column("workers", sa.Column("core_group", sa.Text()))
    # Only the queue reads it, so the jobs that have ended need not be rewritten.
    op.execute("UPDATE jobs SET owner = created_by WHERE status IN ('queued', 'running') AND created_by IS NOT NULL")
    for name, columns, condition in (
        ("jobs_in_line", ["needs_gpu", "owner", "rank", "seq"], "status = 'queued'"),
        ("jobs_by_turn", ["owner", "next_turn_at"], "next_turn_at IS NOT NULL"),
    ):
        op.create_index(name, "jobs", columns, sqlite_where=sa.text(condition), postgresql_where=sa.text(condition))
    _add_dataset_versions()
    _add_origins()
    _set_tables_apart("jobs", "result")
    _set_tables_apart("models", "summary")


def _run(statement: str, **values: object) -> sa.CursorResult[Any]:
    return op.get_bind().execute(sa.text(statement), values)


def _add_blob(owner: str, kind: str, data: bytes) -> None:
    blob = f"blob_{secrets.token_hex(10)}"
    new = {"id": blob, "owner": owner, "kind": kind, "size": len(data)}
    _run("INSERT INTO blobs (id, owner, kind, size) VALUES (:id, :owner, :kind, :size)", **new)
    _run("INSERT INTO chunks (blob, start, data) VALUES (:id, 0, :data)", id=blob, data=data)


def _add_dataset_versions() -> None:
    """Each dataset becomes a version 1. Nothing tells which name a replaced one once had."""
    as_on_postgres = {"uq": "%(table_name)s_%(column_0_name)s_key"}  # On SQLite the constraint has no name.
    rebuilt = {"sqlite_autoincrement": True}
    with op.batch_alter_table("datasets", naming_convention=as_on_postgres, table_kwargs=rebuilt) as table:
        table.drop_constraint("datasets_name_key", type_="unique")
        table.add_column(sa.Column("version", sa.Integer(), nullable=False, server_default="1"))
        table.add_column(sa.Column("tags", sa.Text(), nullable=False, server_default="{}"))
        table.add_column(sa.Column("rows", sa.BigInteger()))
        for name in ("appended_to", "sha256", "filename", "note"):
            table.add_column(sa.Column(name, sa.Text()))
    op.create_index("datasets_by_version", "datasets", ["name", "version"], unique=True)
    op.create_index("datasets_by_name", "datasets", ["name", "seq"])
    op.create_table(
        "dataset_names",
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("last_version", sa.Integer(), nullable=False),
    )
    op.execute("INSERT INTO dataset_names (name, last_version) SELECT name, 1 FROM datasets WHERE name IS NOT NULL")
    op.create_table(
        "appends", sa.Column("dataset", sa.Text(), primary_key=True), sa.Column("base", sa.Text(), nullable=False)
    )
    op.create_index("appends_by_base", "appends", ["base"])


def _add_origins() -> None:
    """A model gets its spec and what its dataset was, and lists can find jobs and models by name and by target."""
    for table, columns in (("jobs", ["dataset_name", "note"]), ("models", ["spec", "data", "dataset_name", "note"])):
        for name in columns:
            op.add_column(table, sa.Column(name, sa.Text()))
        named = f"SELECT name FROM datasets WHERE datasets.id = {table}.dataset"
        op.execute(f"UPDATE {table} SET dataset_name = ({named}) WHERE ({named}) IS NOT NULL")
        op.create_index(f"{table}_by_dataset_name", table, ["dataset_name", "seq"])
    for row in _rows("datasets", "id, name, profile"):
        data = {"id": row.id, "name": row.name, "version": 1, "sha256": None, "filename": None}
        data["rows"] = json.loads(row.profile)["rows"]
        _run('UPDATE datasets SET "rows" = :rows WHERE id = :id', rows=data["rows"], id=row.id)
        _run("UPDATE models SET data = :data WHERE dataset = :id", data=json.dumps(data), id=row.id)
    for row in _rows("jobs", "spec"):
        _index_targets("jobs", row.seq, json.loads(row.spec).get("target", []))
    for row in _rows("models", "id, job, summary"):
        _index_targets("models", row.seq, json.loads(row.summary)["target"])
        if spec := _spec_of(row.id, row.job):
            _run("UPDATE models SET spec = :spec WHERE id = :id", spec=json.dumps(spec), id=row.id)


def _rows(table: str, columns: str) -> Iterator[sa.Row[Any]]:
    """A few at a time, as each can be megabytes."""
    after, query = 0, f"SELECT seq, {columns} FROM {table} WHERE seq > :after ORDER BY seq LIMIT 20"
    while rows := _run(query, after=after).all():
        yield from rows
        after = rows[-1].seq


def _index_targets(table: str, seq: int, target: str | list[str]) -> None:
    """As `fitd.store.resources.listing.add_targets` does."""
    for name in {target} if isinstance(target, str) else set(target):
        label = {"noun": f"{table}.target", "label": hashlib.sha256(name.encode()).hexdigest()[:32], "seq": seq}
        _run("INSERT INTO tags (noun, label, seq) VALUES (:noun, :label, :seq)", **label)


def _spec_of(model: str, job: str | None) -> Any:
    """Its job's, or else the one in its archive. Large given weights go in a blob of the model's own."""
    weights = None
    if text := _run("SELECT spec FROM jobs WHERE id = :id", id=job).scalar():
        spec, weights = json.loads(text), _blob(job, "weights")
    elif archive := _blob(model, "model"):
        with ZipFile(io.BytesIO(archive)) as members:
            spec = json.loads(members.read("model.json"))["spec"]
        if len(init := json.dumps(spec.get("model", {}).get("init"))) > 100_000:
            spec["model"]["init"], weights = {"layers": []}, init.encode()
    else:
        return None
    if weights:
        _add_blob(model, "weights", weights)
    return spec


def _blob(owner: str | None, kind: str) -> bytes:
    query = "SELECT data FROM chunks JOIN blobs ON blob = id WHERE owner = :owner AND kind = :kind ORDER BY start"
    return b"".join(_run(query, owner=owner, kind=kind).scalars())


def _create_traffic_and_logs() -> None:
    def seq() -> sa.Column[int]:
        return sa.Column("seq", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True)

    def required(**types: Any) -> list[sa.Column[Any]]:
        return [sa.Column(name, kind, nullable=False) for name, kind in types.items()]

    text, double, small, large, binary = sa.Text, sa.Double, sa.Integer, sa.BigInteger, sa.LargeBinary
    counted = required(model=text, until=double, span=small, rows=large, counts=binary)
    op.create_table("traffic", seq(), *counted, sqlite_autoincrement=True)
    op.create_index("traffic_by_model", "traffic", ["model", "until"])
    op.create_index("traffic_by_span", "traffic", ["span", "until"])
    op.create_table(
        "logs",
        sa.Column("id", text, primary_key=True),
        sa.Column("alias", text, unique=True),
        *required(key=text, days=double, max_mb=large, size=large, dropped=large, created_at=double),
    )
    op.create_table(
        "log_blocks",
        seq(),
        *required(log=text, kind=text, created_at=double, rows=small, keyless=small, size=large),
        *required(keys=binary, answers=binary, requests=binary),
        sqlite_autoincrement=True,
    )
    op.create_index("log_blocks_by_log", "log_blocks", ["log", "kind", "seq"])


def _set_tables_apart(table: str, column: str) -> None:
    """As `fitd.store.blobs.metric_tables` does for a new row. One row at a time, as each can be megabytes."""
    names = ("per_class", "confusion_matrix", "targets")
    for owner in _run(f"SELECT id FROM {table} WHERE length({column}) > 2000").scalars().all():
        document = json.loads(_run(f"SELECT {column} FROM {table} WHERE id = :id", id=owner).scalar_one())
        metrics = document.get("metrics") or {}
        parts = [metrics[part] for part in ("train", "validation", "test", "baseline") if metrics.get(part)]
        if all(len(scores.get(name) or ()) <= 20 for scores in parts for name in names):
            continue
        _add_blob(owner, "metrics", json.dumps(metrics, separators=(",", ":")).encode())
        for scores in parts:
            scores.update(dict.fromkeys(scores.keys() & names))
        _run(f"UPDATE {table} SET {column} = :text WHERE id = :id", id=owner, text=json.dumps(document))
