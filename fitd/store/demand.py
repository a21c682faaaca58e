"""How many more workers could start a job now, for whoever can get more workers."""

from collections import Counter

from sqlalchemy import Connection, bindparam, false, func, literal_column, select

from fitd.store.tables import jobs, sweeps, trials

# Literals, so that the planner sees that the partial indexes apply.
_QUEUED = select(jobs.c.seq).where(jobs.c.status == literal_column("'queued'"), jobs.c.needs_gpu == bindparam("gpu"))
_COUNT = select(func.count()).select_from(_QUEUED.limit(bindparam("most")).subquery())
_LATEST = (trials.c.sweep == sweeps.c.id) & (trials.c.number == sweeps.c.made) & (jobs.c.id == trials.c.job)
_UNMADE = select(
    func.coalesce(select(jobs.c.needs_gpu).where(_LATEST).scalar_subquery(), false()), sweeps.c.planned - sweeps.c.made
).where(sweeps.c.status == literal_column("'running'"))


def waiting(connection: Connection, most: int) -> dict[bool, int]:
    """Up to `most` each, by whether they need a GPU. A sweep's unmade trials count as its latest one does."""
    counts = Counter(
        {gpu: connection.execute(_COUNT, {"gpu": gpu, "most": most}).scalar_one() for gpu in (False, True)}
    )
    for gpu, unmade in connection.execute(_UNMADE):
        counts[gpu] += unmade
    return {gpu: min(count, most) for gpu, count in counts.items()}
