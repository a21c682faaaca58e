"""Each token has its own line in the queue, and workers say which cores they share."""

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
    op.add_column("workers", sa.Column("core_group", sa.Text()))
    # Only the queue reads it, so the jobs that have ended need not be rewritten.
    op.execute("UPDATE jobs SET owner = created_by WHERE status IN ('queued', 'running') AND created_by IS NOT NULL")
    for name, columns, condition in (
        ("jobs_in_line", ["status", "needs_gpu", "owner", "rank", "seq"], "status = 'queued'"),
        ("jobs_by_turn", ["owner", "next_turn_at"], "next_turn_at IS NOT NULL"),
    ):
        op.create_index(name, "jobs", columns, sqlite_where=sa.text(condition), postgresql_where=sa.text(condition))
