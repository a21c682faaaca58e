"""The trainer of `trees`, and what a blend's trees share with it."""

import math
from time import perf_counter

import numpy as np

from fitd.columns import Array
from fitd.encoding.base import Rows
from fitd.encoding.target import ClassTarget
from fitd.families.trees.forest import Trees
from fitd_workers.trainers.base import Fit, FitTask, Tuned
from fitd_workers.trainers.boosting.inputs import TreeInputs, generate, unbinned
from fitd_workers.trainers.boosting.loop import Boosters, Plan
from fitd_workers.trainers.boosting.objective import Objective
from fitd_workers.training.monitor import Monitor
from fitd_workers.training.small_trees import plain_targets

_MOST_OUTPUTS = 8  # that the search for generated inputs looks at


def fit(task: FitTask, monitor: Monitor) -> Fit:
    spec, bag, began = task.spec, task.data.bag, perf_counter()
    options, stopping = spec.model.trees, spec.hyperparameters.early_stopping
    assert options is not None
    assert task.parent is None or isinstance(task.parent, Trees)
    if task.tuned is not None:
        options, stopping = options.changed(rounds=task.tuned.best_epoch), None
    rows = bag.examples.whole(monitor)
    boosters = boosters_for(task, rows, monitor, task.parent)
    prepared = perf_counter() - began
    plan = Plan(
        options,
        spec.seed,
        bag.teaching(1),
        bag.fold,
        patience=stopping.patience if stopping else math.inf,
        min_delta=stopping.min_delta if stopping else 0.0,
        reports=True,
        max_seconds=(spec.max_seconds or math.inf) - prepared,
        parent=task.parent,
    )
    boosted = boosters.run(plan, monitor, task.resume)
    return Fit(
        boosted.trees, spec.model, "trees", boosted.stopped_by, prepared + boosted.seconds, Tuned(boosted.rounds)
    )


def boosters_for(task: FitTask, rows: Rows, monitor: Monitor, parent: Trees | None = None) -> Boosters:
    """`rows` are the bag's. Continued trees keep their generated inputs."""
    spec, data, encoder, target = task.spec, task.data, task.data.encoder, task.data.target
    x, monotone, teaches = plain_inputs(task, rows), spec.model.monotone or {}, task.data.bag.teaches
    assert spec.model.trees is not None
    if parent is None:
        taught = data.bag.examples.labelled[teaches]
        targets = np.column_stack(plain_targets(target, taught, spec.hyperparameters.variance_power, _MOST_OUTPUTS))
        most = spec.model.trees.generated
        generated = generate(x[teaches], unbinned(encoder), encoder, targets, most, monotone, monitor.poll)
    else:
        generated = parent.generated
    positive = target.positive if isinstance(target, ClassTarget) else None
    weight = np.ones(len(rows)) if rows.weight is None else rows.weight.astype(np.float64)
    objective = Objective(spec.hyperparameters, target.head, len(target.outputs()), positive, rows.y, weight)
    start = None if parent is None else parent.outputs(rows.x)[0]
    return Boosters(TreeInputs.of(x, unbinned(encoder), encoder, generated, monotone), objective, start, monitor)


def plain_inputs(task: FitTask, rows: Rows) -> Array:
    """Without the bins and the scaling that networks get. That only shifts bins."""
    used, scaling = unbinned(task.data.encoder), task.data.input_scaling
    x = rows.x if len(used) == rows.x.shape[1] else rows.x.take(used, axis=1)
    return x if scaling is None else x / scaling.gain[used]
