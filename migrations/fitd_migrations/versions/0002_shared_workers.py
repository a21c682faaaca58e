"""Each token has its own line in the queue, workers say which cores they share, and long metrics leave their rows."""

import json
import secrets
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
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
    _set_tables_apart("jobs", "result")
    _set_tables_apart("models", "summary")


def _set_tables_apart(table: str, column: str) -> None:
    """As `fitd.store.blobs.metric_tables` does for a new row. One row at a time, as each can be megabytes."""
    connection, names = op.get_bind(), ("per_class", "confusion_matrix", "targets")

    def run(statement: str, **values: object) -> sa.CursorResult[Any]:
        return connection.execute(sa.text(statement), values)

    for owner in run(f"SELECT id FROM {table} WHERE length({column}) > 2000").scalars().all():
        document = json.loads(run(f"SELECT {column} FROM {table} WHERE id = :id", id=owner).scalar_one())
        metrics = document.get("metrics") or {}
        parts = [metrics[part] for part in ("train", "validation", "test", "baseline") if metrics.get(part)]
        if all(len(scores.get(name) or ()) <= 20 for scores in parts for name in names):
            continue
        blob, data = f"blob_{secrets.token_hex(10)}", json.dumps(metrics, separators=(",", ":")).encode()
        run(
            "INSERT INTO blobs (id, owner, kind, size) VALUES (:id, :owner, 'metrics', :size)",
            id=blob,
            owner=owner,
            size=len(data),
        )
        run("INSERT INTO chunks (blob, start, data) VALUES (:id, 0, :data)", id=blob, data=data)
        for scores in parts:
            scores.update(dict.fromkeys(scores.keys() & names))
        run(f"UPDATE {table} SET {column} = :text WHERE id = :id", id=owner, text=json.dumps(document))
