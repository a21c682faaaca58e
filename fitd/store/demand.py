"""How many more workers could start a job now, for whoever can get more workers."""

from collections import Counter

from sqlalchemy import Connection, bindparam, false, func, literal_column, select

from fitd.store.queue import KEPT_FOR_A_GPU
from fitd.store.tables import jobs, sweeps, trials

# Literals, so that the planner sees that the partial indexes apply.
_QUEUED = (
    select(jobs.c.needs_gpu | KEPT_FOR_A_GPU)
    .where(jobs.c.status == literal_column("'queued'"), jobs.c.needs_gpu == bindparam("gpu"))
    .order_by(jobs.c.rank, jobs.c.seq)
    .limit(bindparam("most"))
)
_LATEST = (trials.c.sweep == sweeps.c.id) & (trials.c.number == sweeps.c.made) & (jobs.c.id == trials.c.job)
_UNMADE = select(
    func.coalesce(select(jobs.c.needs_gpu).where(_LATEST).scalar_subquery(), false()), sweeps.c.planned - sweeps.c.made
).where(sweeps.c.status == literal_column("'running'"))


def waiting(connection: Connection, most: int) -> dict[bool, int]:
    """Up to `most` each, by whether they wait for a GPU. A sweep's unmade trials count as its latest one does."""
    counts = Counter({False: 0, True: 0})
    for gpu in (False, True):
        counts.update(connection.scalars(_QUEUED, {"gpu": gpu, "most": most}))
    for gpu, unmade in connection.execute(_UNMADE):
        counts[gpu] += unmade
    return {gpu: min(count, most) for gpu, count in counts.items()}
