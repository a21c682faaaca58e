"""The loop over rounds, for one booster or for several on different rows, which stop together.

LightGBM cannot save its random state. So each stage of a few rounds is a new booster, with a seed of its own, that goes
on from the scores so far: a run that resumes between two stages equals an unbroken one.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from time import perf_counter
from typing import Any, Self

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, Field

from fitd.columns import Array
from fitd.families.trees.forest import Forest, Trees
from fitd.specs.history import Epoch
from fitd.specs.job import StoppedBy
from fitd.specs.network import TreeOptions
from fitd_workers.trainers.boosting.inputs import TreeInputs
from fitd_workers.trainers.boosting.objective import Objective
from fitd_workers.training.monitor import Diverged, Monitor
from fitd_workers.training.small_trees import REPEATABLE, forest_of, training_scores
from fitd_workers.training.threads import in_threads

_STAGE_ROUNDS, _STAGE_CELLS = 20, 10**8  # cells: rows × inputs × trees, some tenths of a second
_CELLS_A_THREAD = 200_000
_SMOOTHING_ROWS = 10  # A leaf of this many rows lies halfway to its parent, which lets trees be larger.
_LARGEST_STEP = 4.0  # of a leaf, in a logarithm and before the learning rate


@dataclass(frozen=True)
class Plan:
    options: TreeOptions
    seed: int
    teaches: Array  # bool [members, rows]. The last member's trees are the result.
    scored_by: Array  # [rows]: the member whose loss on this row decides when to stop, or -1
    patience: float = math.inf  # rounds
    min_delta: float = 0.0  # the fall in loss that counts as a gain
    min_gain: float = 0.0  # the same, as a share of the loss
    reports: bool = False  # each round of its one member, as an epoch
    max_seconds: float = math.inf
    parent: Trees | None = None


@dataclass(frozen=True)
class Boosting:
    trees: Trees
    rounds: int  # that were kept
    held_out: Array  # raw outputs [rows that are scored, outputs]
    stopped_by: StoppedBy
    seconds: float


class _Counters(BaseModel):
    ends: list[int] = Field(default_factory=lambda: [0])  # the trees before each round, and after the last
    seconds: float = 0.0
    best_round: int = 0
    best_loss: float | None = None
    gained_round: int = 0  # the last with a gain
    loss_to_beat: float | None = None


@dataclass
class _State:
    counters: _Counters
    scores: Array  # [members, rows, trees a round]
    best: Array  # of the rows that are scored, after `best_round`
    forests: list[Forest]

    def dump(self) -> bytes:
        counters = np.frombuffer(self.counters.model_dump_json().encode(), np.uint8)
        tensors = {"counters": counters, "scores": self.scores, "best": self.best, **vars(Forest.joined(self.forests))}
        return safetensors.numpy.save({name: np.ascontiguousarray(one) for name, one in tensors.items()})

    @classmethod
    def load(cls, stored: bytes) -> Self:
        tensors = safetensors.numpy.load(stored)
        forest = Forest(*(tensors[field.name] for field in fields(Forest)))
        counters = _Counters.model_validate_json(tensors["counters"].tobytes())
        return cls(counters, tensors["scores"].copy(), tensors["best"], [forest])


@dataclass(frozen=True)
class _Stage:
    """What one member did in one stage."""

    scores: Array
    ends: list[int]  # how many trees it had after each round
    forest: Forest | None
    curve: list[tuple[float, Array]]  # if reported: after each round, the training loss and the held-out scores


class Boosters:
    """The inputs are put into bins once, for any number of runs."""

    def __init__(self, inputs: TreeInputs, objective: Objective, start: Array | None, monitor: Monitor) -> None:
        """`start` holds the outputs of the trees that are continued."""
        import lightgbm  # slow to import

        self.inputs, self.objective, self._start = inputs, objective, start
        self._booster: Callable[..., lightgbm.Booster] = lightgbm.Booster
        self._threads = min(monitor.threads(), 1 + inputs.x.size // _CELLS_A_THREAD)
        parameters = REPEATABLE | {"use_missing": False, "num_threads": self._threads}
        self._dataset = lightgbm.Dataset(inputs.x, np.zeros(len(inputs.x)), params=parameters).construct()
        self._varies = any(self._dataset.feature_num_bin(at) > 1 for at in range(inputs.x.shape[1]))

    @np.errstate(all="ignore")
    def run(self, plan: Plan, monitor: Monitor, resume: bytes | None = None) -> Boosting:
        objective, options, began = self.objective, plan.options, perf_counter()
        scored = np.flatnonzero(plan.scored_by >= 0)
        bases = np.array([objective.constant(objective.weight * rows) for rows in plan.teaches])
        if resume:
            state = _State.load(resume)
        else:
            first = bases[:, None] if self._start is None else self._start[:, objective.grown]
            scores = np.broadcast_to(first, (*plan.teaches.shape, len(objective.grown))).astype(np.float64, order="C")
            state = _State(_Counters(), scores, scores[plan.scored_by[scored], scored], [])
            if len(scored):
                self._observe(plan, state, 0, state.best, scored)
        counters, origin = state.counters, began - state.counters.seconds
        step = min(_STAGE_ROUNDS, max(1, _STAGE_CELLS // (self.inputs.x.size * len(objective.grown))))

        while (stopped_by := self._stop(plan, counters)) is None:
            monitor.poll(state.dump)
            done, before = len(counters.ends) - 1, counters.seconds
            count, threads = min(step, options.rounds - done), min(monitor.threads(), self._threads)
            each = max(1, threads // len(plan.teaches))
            stages = list(
                in_threads(
                    lambda member: self._grow(plan, member, state.scores[member], done, count, each),  # noqa: B023
                    range(len(plan.teaches)),
                    monitor,
                )
            )
            state.scores = np.array([one.scores for one in stages])
            if not np.abs(state.scores).max() < 1e30:
                raise Diverged("The trees diverged; lower model.trees.learning_rate, or scale the target.", [])
            served, counters.seconds = stages[-1], perf_counter() - origin
            assert served.forest is not None
            state.forests.append(served.forest)
            counters.ends += [counters.ends[-1] + end for end in served.ends]
            if len(scored) and not plan.reports:
                self._observe(plan, state, done + count, state.scores[plan.scored_by[scored], scored], scored)
            for number, (train_loss, held) in enumerate(served.curve, done + 1):
                loss = self._observe(plan, state, number, held, scored) if len(scored) else None
                seconds, rate = (counters.seconds - before) / count, options.learning_rate
                monitor.epoch(
                    Epoch(
                        epoch=number, train_loss=train_loss, validation_loss=loss, learning_rate=rate, seconds=seconds
                    )
                )
                if number - counters.gained_round >= plan.patience:
                    break

        rounds = grown = len(counters.ends) - 1
        if len(scored) and plan.patience < math.inf:
            # A member with more rows than those that were watched bears more rounds.
            rounds = min(grown, round(counters.best_round * plan.teaches[-1].sum() / plan.teaches[0].sum()))
        forest, held_out = Forest.joined(state.forests).first(counters.ends[rounds]), objective.as_outputs(state.best)
        base = objective.as_outputs(bases[-1:])[0].astype(np.float32)
        if plan.parent is not None:
            base, forest = plan.parent.base, Forest.joined([plan.parent.forest, forest])
        trees = Trees(self.inputs.width, base, forest, self.inputs.generated)
        return Boosting(trees, rounds, held_out, stopped_by, perf_counter() - origin)

    def _stop(self, plan: Plan, counters: _Counters) -> StoppedBy | None:
        done = len(counters.ends) - 1
        if counters.best_loss is not None and done - counters.gained_round >= plan.patience:
            return "early_stopping"
        if done >= plan.options.rounds:
            return "epochs"
        return "max_seconds" if done and counters.seconds >= plan.max_seconds else None

    def _observe(self, plan: Plan, state: _State, number: int, scores: Array, rows: Array) -> float:
        counters, loss = state.counters, self.objective.loss(scores, rows)
        if counters.best_loss is None or loss < counters.best_loss:
            counters.best_round, counters.best_loss, state.best = number, loss, scores
        if counters.loss_to_beat is None or loss < counters.loss_to_beat * (1 - plan.min_gain) - plan.min_delta:
            counters.gained_round, counters.loss_to_beat = number, loss
        return loss

    def _grow(self, plan: Plan, member: int, start: Array, done: int, count: int, threads: int) -> _Stage:
        objective, teaching, scored = self.objective, plan.teaches[member], np.flatnonzero(plan.scored_by == member)
        weight, rows = (objective.weight * teaching)[:, None], np.flatnonzero(teaching)
        curve: list[tuple[float, Array]] = []

        def scores_after(added: Array) -> Array:
            scores: Array = start + added.reshape(start.shape)
            if plan.reports:
                curve.append((objective.loss(scores[rows], rows), scores[scored]))
            return scores

        if not self._varies:  # LightGBM refuses such inputs.
            for _ in range(count):
                scores_after(np.zeros(start.shape))
            return _Stage(start, [0] * count, Forest.joined([]), curve)
        seed = int(np.random.SeedSequence(plan.seed, spawn_key=(member, done)).generate_state(1)[0] >> 1)
        booster, ends = self._booster(self._parameters(plan.options, seed, threads), self._dataset), []

        def derivatives(added: Array, _: object) -> tuple[Array, Array]:
            first, second = objective.derivatives(scores_after(added), weight)
            return first.reshape(added.shape), second.reshape(added.shape)

        for _ in range(count):
            booster.update(fobj=derivatives)
            ends.append(booster.num_trees())
        scores = scores_after(training_scores(booster))
        is_served = member == len(plan.teaches) - 1
        forest = forest_of(booster, self.inputs.positions, objective.grown) if is_served else None
        return _Stage(scores, ends, forest, curve[1:])

    def _parameters(self, options: TreeOptions, seed: int, threads: int) -> dict[str, Any]:
        monotone = self.inputs.monotone
        return REPEATABLE | {
            "objective": "none",
            "num_class": len(self.objective.grown),
            "num_threads": threads,
            "seed": seed,
            "learning_rate": options.learning_rate,
            "max_depth": options.depth,
            "num_leaves": options.leaves,
            "min_data_in_leaf": options.leaf_rows,
            "lambda_l2": options.l2,
            "bagging_fraction": options.row_share,
            "bagging_freq": 1,
            "feature_fraction": options.column_share,
            "path_smooth": _SMOOTHING_ROWS,
            "extra_trees": options.random_thresholds,
            "max_delta_step": 0 if self.objective.head == "values" else _LARGEST_STEP,
            "histogram_pool_size": 256,  # MB
            **({"monotone_constraints": monotone} if any(monotone) else {}),
        }
