"""The trainer of convolutional networks: a short pilot run that chooses shifts and flips, and then the real one."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter

import numpy as np

from fitd.columns import Array
from fitd.encoding.base import Rows
from fitd.families.conv.architecture import Architecture
from fitd.families.conv.network import ConvNetworks
from fitd.metrics.loss import combine, row_losses
from fitd.specs.history import Epoch
from fitd.specs.hyperparameters import OneCycle
from fitd.specs.network import Flip
from fitd_workers.trainers.base import Fit, FitTask, Tuned
from fitd_workers.trainers.gradient.conv import FLIPPED_AXES, ConvWorkload, shifted
from fitd_workers.trainers.gradient.engine import OpenEngine
from fitd_workers.trainers.gradient.engines.torch.conv import open_engine
from fitd_workers.trainers.gradient.loop import run_epochs
from fitd_workers.trainers.gradient.state import Counters, State
from fitd_workers.trainers.gradient.workload import PILOT
from fitd_workers.training.monitor import Artifact, Monitor
from fitd_workers.training.threads import in_threads

_PILOT_SHARE, _LEAST_PILOT_STEPS, _MOST_PILOT_STEPS = 1 / 8, 10, 80  # of the job's steps, and of its `max_seconds`
_JUDGING_SHARE, _LEAST_JUDGING_ROWS, _MOST_JUDGING_ROWS = 1 / 4, 10, 1_000
_BLOCK_ROWS = 128
_SIDE_A_SHIFT = 20  # pixels of the shorter side, for each pixel of shift
_SHIFT_TOLERANCE = 0.05  # of what the pilot learned. It has seen no shifts, so centred pictures always cost it some.


def fit(task: FitTask, monitor: Monitor) -> Fit:
    spec, data, settings = task.spec, task.data, task.spec.hyperparameters
    if task.tuned is not None:
        settings = settings.without("early_stopping").changed(epochs=task.tuned.best_epoch)
    train, validation = data.parts["train"], data.parts.get("validation")
    rows = train.as_bytes(monitor) or train.whole(monitor)
    architecture = Architecture(data.reader.schemas[0].shape or [], spec.model.convolutions, len(data.target.outputs()))
    workload = ConvWorkload(
        spec.model.ensemble,
        data.target.head,
        settings,
        rows,
        None if validation is None else validation.as_bytes(monitor) or validation.whole(monitor),
        len(rows) if settings.batch_size == "full" else min(settings.batch_size, len(rows)),
        spec.seed,
        architecture,
    )
    opening, began = partial(open_engine, task.device), perf_counter()
    if task.resume:
        state = State.load(task.resume)
    else:
        start = task.parent.networks if isinstance(task.parent, ConvNetworks) else None
        state = State(workload.initial_parameters(start), np.zeros(workload.members))
        shift, flip = spec.model.shift, spec.model.flip
        found = _pilot(workload, opening, monitor, spec.max_seconds) if "auto" in (shift, flip) else (0, "none")
        state.counters = Counters(
            shift=found[0] if shift == "auto" else shift, flip=found[1] if flip == "auto" else flip
        )
    workload = replace(workload, shift=state.counters.shift, flip=state.counters.flip)
    run = run_epochs(workload, opening, state, monitor, began, spec.max_seconds)
    return Fit(
        ConvNetworks(architecture, [architecture.tensors(flat) for flat in run.parameters]),
        spec.model.changed(shift=workload.shift, flip=workload.flip),
        "torch",
        run.stopped_by,
        run.seconds,
        Tuned(run.best_epoch),
    )


def _pilot(
    workload: ConvWorkload, opening: OpenEngine, monitor: Monitor, max_seconds: float | None
) -> tuple[int, Flip]:
    """The shift and the flips that keep the target, to judge by a network that was briefly trained without any.

    It is asked about training rows that it did not see. If it has learned nothing, nothing is known to be harmless.
    """
    architecture, random = workload.architecture, workload.random(PILOT)
    order = random.permutation(len(workload.rows))
    held = min(int(_JUDGING_SHARE * len(order)), _MOST_JUDGING_ROWS)
    steps = min(int(_PILOT_SHARE * workload.total_steps), _MOST_PILOT_STEPS)
    if held < _LEAST_JUDGING_ROWS or steps < _LEAST_PILOT_STEPS:
        return 0, "none"
    judging, rows = _taken(workload.rows, order[:held]), _taken(workload.rows, order[held:][: steps * workload.batch])
    settings = workload.settings.without("early_stopping", "average", "tolerance")
    settings = settings.changed(epochs=steps, max_steps=steps, schedule=OneCycle(type="one_cycle"))
    batch = min(workload.batch, len(rows))
    brief = replace(workload, members=1, settings=settings, rows=rows, validation=None, batch=batch)
    state, seconds = State(brief.initial_parameters(), np.zeros(1)), max_seconds and _PILOT_SHARE * max_seconds
    (flat,) = run_epochs(brief, opening, state, _Unrecorded(monitor), perf_counter(), seconds).parameters
    network = ConvNetworks(architecture, [architecture.tensors(flat)])

    def losses(pictures: Array) -> Array:
        x = (pictures.transpose(0, 3, 1, 2) if architecture.channels_first else pictures).reshape(held, -1)
        blocks = in_threads(network.outputs, np.split(x, range(_BLOCK_ROWS, held, _BLOCK_ROWS)), monitor)
        return row_losses(settings, workload.head, combine(np.concatenate(list(blocks), 1), workload.head), judging.y)

    pictures = architecture.pictures(judging.inputs(slice(None)))
    plain = losses(pictures)
    learned = losses(np.roll(pictures, 1, axis=0)) - plain  # what it costs to be shown another row's picture
    if not _is_positive(learned):
        return 0, "none"
    shift = round(min(architecture.maps[0][:2]) / _SIDE_A_SHIFT)
    if _is_positive(losses(shifted(pictures, shift, random)) - plain - _SHIFT_TOLERANCE * learned.mean()):
        shift = 0
    # A flip must cost nothing at all, as it may turn only a few of many classes into each other.
    harmless = tuple(axis for axis in (1, 2) if not _is_positive(losses(np.flip(pictures, axis)) - plain))
    return shift, next(flip for flip, axes in FLIPPED_AXES.items() if axes == harmless)


def _is_positive(terms: Array) -> bool:
    """Whether their mean is above 0 by more than twice its standard error."""
    return bool(terms.mean() > 2 * terms.std() / math.sqrt(len(terms)))


def _taken(rows: Rows, which: Array) -> Rows:
    return replace(rows, x=rows.x[which], y=rows.y[which], weight=None if rows.weight is None else rows.weight[which])


@dataclass(frozen=True)
class _Unrecorded:
    """The monitor of a run that can be cancelled, but has no history and no checkpoints."""

    job: Monitor

    def epoch(self, point: Epoch) -> None:
        pass

    def artifact(self, kind: Artifact, content: bytes) -> None:
        pass

    def poll(self, snapshot: Callable[[], bytes] | None = None) -> None:
        self.job.poll()

    def stage(self, doing: str | None) -> None:
        self.job.stage(doing)

    def threads(self) -> int:
        return self.job.threads()
