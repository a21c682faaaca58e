"""Small sweeps, and a worker that runs in the test's own process."""

import numpy as np

from fitd.search import planning
from fitd.search.plan import Proposer
from fitd.specs.dataset import Profile
from fitd.specs.sweep import SweepSpec
from fitd.store import blobs
from fitd.store.resources import datasets, sweeps
from fitd.store.resources.ownership import LOCAL
from fitd_workers.runner import worker
from fitd_workers.runner.recorder import Controls
from fitd_workers.sweeps.sweeper import Sweeper
from tests.in_process import Local
from tests.store.samples import read, write

RATE, OPTIMIZER, MOMENTUM = (f"hyperparameters.{name}" for name in ("learning_rate", "optimizer", "momentum"))
UNITS = "model.layers.0.units"
NETWORK = {"model": {"type": "mlp", "layers": [{"units": 8}]}, "hyperparameters": {"epochs": 10, "batch_size": 16}}


def columns(rows=300):
    """`y` is a number and `kind` a class; both follow from `a` and `b`."""
    random = np.random.default_rng(0)
    a, b, noise = random.normal(size=(3, rows))
    return {
        "a": a,
        "b": [None if index % 25 == 0 else value for index, value in enumerate(b.tolist())],
        "shop": random.choice(["north", "south", "west"], rows),
        "y": 2 * a - b + noise / 3,
        "kind": np.where(a * b + noise / 3 > 0, "same", "mixed"),
        "day": np.arange(rows) // 3,
    }


def table(folder):
    return Local.of(folder, **columns())


def request(space, base=(), dataset="any", **options):
    """A list in `space` stands for a choice."""
    space = {path: {"choice": one} if isinstance(one, list) else one for path, one in space.items()}
    given = {"dataset": dataset, "target": "y", "features": ["a", "b", "shop"], **NETWORK, **dict(base)}
    return {"base": given, "space": space, **options}


def planned(dataset, space, base=(), **options):
    return planning.plan(SweepSpec.model_validate(request(space, base, **options)), dataset, None, lambda _: [])


def variants(dataset, space, base=(), **options):
    plan, _ = planned(dataset, space, base, **options)
    proposer = Proposer(plan, dataset)
    return [proposer.propose(number).trial for number in range(1, plan.planned + 1)]


def stored(db, local):
    with blobs.staged(db, local.table.read_bytes()) as blob:
        return write(db, datasets.create, blob, Profile.model_validate(dict(local.dataset)), LOCAL)


def post(db, dataset, space, base=(), caller=LOCAL, **options):
    plan, warnings = planned(dataset, space, base, **options)
    return write(db, sweeps.create, plan, Proposer(plan, dataset).propose(1), warnings, caller)


class Worker:
    def __init__(self, db, name="w"):
        self.db, self.name, self.sweeper = db, name, Sweeper()

    def claim(self):
        return worker.next_claim(self.db, self.sweeper, self.name, "cpu")

    def run(self, claim, **controls):
        worker.run_claim(self.db, self.sweeper, claim, "cpu", Controls(threads=lambda: 1, **controls))
        return claim.job

    def drain(self):
        return [self.run(claim) for claim in iter(self.claim, None)]


def swept(db, dataset, space, base=(), **options):
    sweep_id = post(db, dataset, space, base, **options)
    Worker(db).drain()
    return read(db, sweeps.get, sweep_id)
