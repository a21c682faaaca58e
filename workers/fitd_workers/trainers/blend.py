"""The trainer of `blend`: boosted trees, networks and a ridge fit, mixed as their out-of-fold outputs suggest."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any

import numpy as np
import safetensors.numpy

from fitd.columns import Array
from fitd.encoding.base import Rows
from fitd.families.base import Predictor
from fitd.families.blend import Blend, tree_members
from fitd.families.dense.network import DenseNetworks, Layer, Network, forward
from fitd.families.trees.forest import Forest, Trees
from fitd.metrics.loss import combine, mean_loss
from fitd.specs.history import Epoch
from fitd.specs.metrics import Member
from fitd_workers.trainers import dense
from fitd_workers.trainers.base import Fit, FitTask, Tuned
from fitd_workers.trainers.boosting.inputs import unbinned
from fitd_workers.trainers.boosting.loop import Plan
from fitd_workers.trainers.gradient.workload import Folds
from fitd_workers.trainers.mixing import MOST_CELLS, MOST_LINEAR_OUTPUTS, best_shares, ridge, shift_to_true_total
from fitd_workers.trainers.trees import boosters_for, plain_inputs
from fitd_workers.training.monitor import Artifact, Monitor

_MOST_FITS = 3  # of trees and of the ridge, for their out-of-fold outputs; each leaves out several folds
_TREES_TIME = 0.35  # their share of `max_seconds`
_PATIENCE, _LEAST_GAIN = 2.0, 1e-3  # in rounds × the learning rate, and as a share of the loss
_USUAL_NETWORKS, _USUAL_LINEAR, _USUAL_TREES = 0.45, 0.1, 0.45  # shares


class _Progress:
    """The monitor that the members get. A checkpoint holds the trees that are done, and the running member's own."""

    def __init__(self, monitor: Monitor, checkpoint: bytes | None) -> None:
        self._monitor, self.done = monitor, safetensors.numpy.load(checkpoint) if checkpoint else {}
        self._running = self.done.pop("running", np.zeros(0, np.uint8)).tobytes()

    def take_running(self) -> bytes | None:
        running, self._running = self._running, b""
        return running or None

    def poll(self, snapshot: Callable[[], bytes] | None = None) -> None:
        def whole() -> bytes:
            assert snapshot is not None
            return safetensors.numpy.save({**self.done, "running": np.frombuffer(snapshot(), np.uint8)})

        self._monitor.poll(whole if snapshot else None)

    def epoch(self, point: Epoch) -> None:
        self._monitor.epoch(point)

    def artifact(self, kind: Artifact, content: bytes) -> None:
        self._monitor.artifact(kind, content)

    def stage(self, doing: str | None) -> None:
        self._monitor.stage(doing)

    def threads(self) -> int:
        return self._monitor.threads()


@dataclass(frozen=True)
class _Grown:
    trees: Trees
    held_out: Array
    rounds: int
    seconds: float


def fit(task: FitTask, monitor: Monitor) -> Fit:
    spec, data, bag, head = task.spec, task.data, task.data.bag, task.data.target.head
    progress, rows, scored = _Progress(monitor, task.resume), bag.examples.whole(monitor), np.flatnonzero(bag.fold >= 0)
    task = replace(task, tuned=None) if len(scored) else task  # It can choose for itself.
    # Each member of these leaves out every third fold.
    groups = np.where(bag.fold < 0, -1, np.unique(bag.fold.clip(0), return_inverse=True)[1] % _MOST_FITS)
    teaching = replace(bag, fold=groups).teaching(groups.max() + 1)

    grown = _grow_trees(task, rows, np.vstack([teaching, bag.teaches]), groups, progress)
    seconds = sum(one.seconds for one in grown.values())
    if spec.max_seconds is not None:
        task = replace(task, spec=spec.changed(max_seconds=max(spec.max_seconds - seconds, spec.max_seconds / 10)))
    folds = Folds(bag.teaching(spec.model.ensemble), bag.fold[scored]) if len(scored) else None
    held = rows[scored] if len(scored) else None
    trained = dense.train_networks(task, rows, held, progress, progress.take_running(), folds)

    began = perf_counter()
    inherited = None
    if task.parent is not None and not isinstance(task.parent, Trees):  # A linear fit is already within them.
        inherited = [share for _, share in task.parent.pieces()]
    line, line_held_out = (None, None) if inherited else _fit_lines(task, rows, teaching, groups, monitor)
    members, out_of_fold = None, None
    if held is None:
        assert task.tuned is not None
        assert task.tuned.blend_shares is not None
        shares = task.tuned.blend_shares
    else:
        outputs = {"networks": np.empty((len(held), len(data.target.outputs())))}
        for member, network in enumerate(trained.networks):
            monitor.poll()
            outputs["networks"][bag.fold[scored] == member] = forward(network, rows.x[bag.fold == member])
        outputs |= {} if line_held_out is None else {"linear": line_held_out}
        outputs |= {name: one.held_out for name, one in grown.items()}
        shares = inherited or _shares(task, outputs, held)
        members, out_of_fold = _mix(task, outputs, shares, held)

    networks = dense.for_plain_inputs(trained.networks, task)
    parts = networks, line, [one.trees for one in grown.values()], shares
    predictor = _joined(*parts, np.zeros(len(data.target.outputs()), np.float32))
    if head == "exp" and spec.model.bias:
        predictor = _joined(*parts, shift_to_true_total(data, data.parts["train"].answers(predictor, monitor)))
    return Fit(
        predictor,
        dense.structure(spec.model, (predictor.pieces()[0][0].as_networks() or networks)[0]),
        trained.engine,
        trained.stopped_by,
        seconds + trained.seconds + perf_counter() - began,
        Tuned(trained.best_epoch, shares, [one.rounds for one in grown.values()]),
        members=members,
        out_of_fold=out_of_fold,
    )


def _grow_trees(task: FitTask, rows: Rows, teaching: Array, groups: Array, progress: _Progress) -> dict[str, _Grown]:
    """Those that are served learn from all rows, for as many rounds as the others found best on theirs."""
    spec, done, boosters = task.spec, progress.done, None
    members, grown, parent = tree_members(spec), {}, None
    if task.parent is not None:
        parent = next((one for one, _ in task.parent.pieces() if isinstance(one, Trees)), None)
        members = {"trees": members["trees"]} if parent else {}
    for index, (name, options) in enumerate(members.items()):
        if f"{name}/figures" not in done:
            progress.stage("growing trees")
            began = perf_counter()
            boosters = boosters or boosters_for(task, rows, progress, parent)
            prepared = perf_counter() - began
            if task.tuned is not None and task.tuned.rounds and task.tuned.blend_shares:
                is_used = task.tuned.blend_shares[index - len(members)] > 0
                options = options.changed(rounds=task.tuned.rounds[index] * is_used)
            patience, most = (
                _PATIENCE / options.learning_rate,
                (spec.max_seconds or math.inf) * _TREES_TIME / len(members),
            )
            plan = Plan(
                options,
                spec.seed + index,
                teaching,
                groups,
                patience,
                min_gain=_LEAST_GAIN,
                max_seconds=most,
                parent=parent,
            )
            boosted = boosters.run(plan, progress, progress.take_running())
            figures = np.array([boosted.rounds, prepared + boosted.seconds])
            tensors = {**boosted.trees.dump()[1], "held_out": boosted.held_out, "figures": figures}
            done |= {f"{name}/{key}": np.ascontiguousarray(one) for key, one in tensors.items()}
        own: dict[str, Any] = {key.partition("/")[2]: one for key, one in done.items() if key.startswith(f"{name}/")}
        trees = Trees.load({"width": task.data.encoder.width}, own)
        grown[name] = _Grown(trees, own["held_out"], int(own["figures"][0]), float(own["figures"][1]))
    progress.stage(None)
    return grown


def _fit_lines(
    task: FitTask, rows: Rows, teaching: Array, groups: Array, monitor: Monitor
) -> tuple[Layer | None, Array | None]:
    """The mean of the folds' ridge fits, and their outputs for the rows that each left out."""
    outputs, used = len(task.data.target.outputs()), unbinned(task.data.encoder)
    if outputs > MOST_LINEAR_OUTPUTS:
        return None, None
    plain, held_out = replace(rows, x=plain_inputs(task, rows)), np.zeros((len(rows), outputs))
    masks = teaching if len(teaching) else [task.data.bag.teaches]
    layers = [ridge(task.data, task.spec, plain[mask], monitor, len(masks)) for mask in masks]
    for group, layer in enumerate(layers):
        held_out[groups == group] = plain.x[groups == group] @ layer.weight[:, used].T + layer.bias
    weight, bias = np.mean([one.weight for one in layers], 0), np.mean([one.bias for one in layers], 0)
    return Layer(weight.astype(np.float32), bias.astype(np.float32), "identity"), held_out[groups >= 0]


def _shares(task: FitTask, outputs: dict[str, Array], held: Rows) -> list[float]:
    usual = {"networks": _USUAL_NETWORKS, "linear": _USUAL_LINEAR}
    usual = {name: usual.get(name) or _USUAL_TREES / len(outputs.keys() - usual.keys()) for name in outputs}
    sample = slice(None, None, 1 + 64 * outputs["networks"].size // MOST_CELLS)
    sampled = [one[None, sample] for one in outputs.values()]
    return best_shares(sampled, list(usual.values()), held[sample], task.spec, task.data.target.head)


@np.errstate(all="ignore")
def _mix(task: FitTask, outputs: dict[str, Array], shares: list[float], held: Rows) -> tuple[list[Member], Array]:
    """How each member did, and the blend's answers for these rows."""
    spec, head = task.spec, task.data.target.head
    members = []
    for (name, one), share in zip(outputs.items(), shares, strict=True):
        loss = mean_loss(spec.hyperparameters, head, combine([one], head), held.y, held.weight)
        members.append(Member(name=name, loss=loss if math.isfinite(loss) else None, share=share / sum(shares)))
    mixed = np.sum([share * one for share, one in zip(shares, outputs.values(), strict=True) if share], axis=0)
    return members, combine([mixed], head)


def _joined(
    networks: list[Network], line: Layer | None, trees: list[Trees], shares: list[float], shift: Array
) -> Predictor:
    """The linear fit is folded into the networks and all trees into one forest, so that few calls serve them.

    Beside each other both keep their own scale, as a job that continues them goes on from each by itself.
    """
    # A linear fit by itself still rides on one network, which has no say, so that a later job can go on from it.
    layers = [DenseNetworks(networks if shares[0] else networks[:1]), *([DenseNetworks([[line]])] if line else [])]
    of_layers, of_trees = shares[: len(layers)], shares[len(layers) :]
    totals = [sum(of_layers), sum(of_trees)] if any(of_layers) and any(of_trees) else [1.0, 1.0]
    parts: list[Predictor] = []
    if any(of_layers):
        used = len(layers) if of_layers[-1] else 1
        folded = Blend(layers[:used], [share / totals[0] for share in of_layers[:used]]).as_networks()
        parts.append(DenseNetworks(dense.shifted(folded or [], shift)))
    if scaled := [one.scaled(share / totals[1]) for one, share in zip(trees, of_trees, strict=True) if share]:
        base, forest = (
            np.sum([shift, *(one.base for one in scaled)], axis=0),
            Forest.joined([one.forest for one in scaled]),
        )
        parts.append(Trees(trees[0].width, base, forest, trees[0].generated))
    return parts[0] if len(parts) == 1 else Blend(parts, totals)
