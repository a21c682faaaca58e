"""Whether counted rows differ from those that a model was trained on, by enough to matter and by more than chance."""

import math
from pathlib import Path

import numpy as np

from fitd.columns import Array, numbers, row_count
from fitd.data.parsing.names import match_names
from fitd.data.parsing.requests import read_cells
from fitd.data.parsing.values import CellReader, as_value
from fitd.encoding.target import ClassTarget
from fitd.errors import Conflict, quoted
from fitd.model.distribution import FEWEST_ROWS, RUN_GROWTH, Distribution, distance, shares
from fitd.model.trained import TrainedModel
from fitd.sampling.rows import FeatureReader
from fitd.specs.dataset import ColumnSchema, Profile
from fitd.specs.watching import ColumnDrift, Drift

LEAST_DISTANCE = 0.25  # as from 50% to 62% of the rows, or from none to 1.6%
_CHANCE = 0.02  # a bound, several times too high, on how often chance passes for evidence anywhere in a report
_ROUNDING = 1e-5  # Equal rows get answers that differ by up to this share, with their batch and device.
_SUBJECTS = {
    "value": "are",
    "length": "have a length",
    "common_words": "have a share of common words",
    "mean": "have a mean",
    "deviation": "have a standard deviation",
}


def check_watchable(model_id: str, model: TrainedModel) -> None:
    if not model.binning.size:
        raise Conflict(
            f"{model_id} is from release 0.2.0 or earlier, and does not hold the distributions that it was trained "
            "on; train it again to see its drift.",
            code="no_distributions",
        )


def count_dataset(model: TrainedModel, dataset: Profile, table: Path) -> tuple[int, Array]:
    """The rows that the model can answer, and their counts. A feature that the dataset lacks is missing in each."""
    exposure, features = model.description.exposure, model.description.features
    present = match_names([one.name for one in features], [one.name for one in dataset.columns])
    lost = {one.name: CellReader(one) for one in features if present and one.name not in present}
    reader = FeatureReader(table, dataset, [one for one in model.schemas if one.name not in lost])
    positions = np.arange(dataset.rows)
    if exposure and exposure.name not in lost:
        positions = positions[numbers(reader.table.read([exposure])[exposure.name]) >= 0]
    counts = np.zeros(model.binning.size, np.int64)
    for columns in reader.chunks(positions, model.chunk_rows):
        columns |= {name: read_cells(one, [None] * row_count(columns)) for name, one in lost.items()}
        counts += model.binning.count([columns], model.predict(columns).decoded)
    return len(positions), counts


def judge(model_id: str, model: TrainedModel, rows: int, counts: Array) -> Drift:
    binning, schemas, target = model.binning, {one.name: one for one in model.schemas}, model.description.target
    # By Chernoff's bound, chance gives a share more evidence than e in under 2 exp(-e) of the cases.
    needed = math.log(2 * 3 * binning.size / _CHANCE)  # A bin is in at most three comparisons of its own.
    of_answers = (
        "have a probability" if isinstance(target, ClassTarget) and target.positive is not None else "are predicted"
    )
    features: dict[str, ColumnDrift] = {}
    answers: dict[str, ColumnDrift] = {}
    for (name, is_answer, one), span in zip(binning.watched, binning.spans, strict=True):
        found, schema = (answers, None) if is_answer else (features, schemas[name])
        verb = of_answers if is_answer else _SUBJECTS.get(one.measure, "are")
        leeway = _leeway(model, name, np.array(one.edges)) if is_answer and one.edges else None
        compared = _compare(name, one, rows, counts[span], needed, schema, verb, leeway)
        found[name] = max(found.get(name, compared), compared, key=_rank)
    ranked = sorted(features.values(), key=_rank, reverse=True)
    prediction = max(answers.values(), key=_rank)
    drifted = prediction.drifted or ranked[0].drifted
    return Drift(model=model_id, rows=rows, drifted=drifted, features=ranked, prediction=prediction)


def _rank(one: ColumnDrift) -> tuple[bool, float]:
    return one.drifted, one.distance or 0


def _leeway(model: TrainedModel, name: str, edges: Array) -> Array:
    """[2, edges]: the lowest and highest answer that may have come out as each edge when the held-out rows were scored.

    A refit is another model than the one that was scored, and rows that are alike all cross an edge at once. It is
    allowed the standard error of the held-out rows' mean, as they could not tell such models apart.
    """
    reach, metrics = np.array([[-1], [1]]), model.description.metrics
    if model.spec.refit and metrics and (held_out := metrics.test or metrics.validation):
        errors = reach / math.sqrt(max(held_out.rows, 1))
        if isinstance(model.description.target, ClassTarget):  # On the scale of Cohen's h, one row's error is 1.
            angles = 2 * np.arcsin(np.sqrt(edges.clip(0, 1))) + errors
            edges = np.where((angles > 0) & (angles < np.pi), np.sin(angles / 2) ** 2, reach * np.inf)
        else:
            edges = edges + errors * ((held_out.targets or {}).get(name, held_out).rmse or 0)
    found: Array = edges + reach * _ROUNDING * np.abs(edges)
    return found


def _nearest_shares(trained: Distribution, leeway: Array, starts: Array, stops: Array, now: Array) -> Array:
    """For each range, the share nearest to `now` that training had with its edge anywhere within the leeway.

    A range between two edges is not judged: it may be narrower than that, or hold the copies of one held-out row.
    """
    edges, known = np.array(trained.edges), len(trained.edges) + 1
    below = np.cumsum([0, *trained.counts]) / trained.rows  # [bins + 1]
    # Of the bins before each stop: how many surely stay below its edge, and how many may come to lie there.
    surely, maybe = np.arange(len(below)), np.arange(len(below))
    surely[1:known], maybe[1:known] = edges.searchsorted(leeway[0], "right"), edges.searchsorted(leeway[1]) + 1
    nearest = now.clip(below[surely[stops]] - below[maybe[starts]], below[maybe[stops]] - below[surely[starts]])
    return np.where((starts > 0) & (stops < known), now, nearest)


def _compare(
    name: str,
    trained: Distribution,
    rows: int,
    counts: Array,
    needed: float,
    schema: ColumnSchema | None,
    verb: str,
    leeway: Array | None,
) -> ColumnDrift:
    if not rows:
        return ColumnDrift(name=name, measure=trained.measure, distance=None, drifted=False, change=None)
    starts, stops, unfamiliar = trained.ranges()
    now, then = shares(counts, rows, starts, stops), shares(np.array(trained.counts), trained.rows, starts, stops)
    nearest = then if leeway is None else _nearest_shares(trained, leeway, starts, stops, now)
    if trained.measure == "category":  # Training's share of rare ones may count some that never return.
        nearest = np.where((starts >= len(trained.levels)) & (stops < trained.bins), np.minimum(now, then), then)
    evidence = _evidence(now, rows, nearest, trained.rows)
    fitting = [swing for at, swing in enumerate(trained.swings) if FEWEST_ROWS * RUN_GROWTH**at <= rows]
    familiar_swing, other_swing = fitting[-1] if fitting else (0, 0)
    is_large = distance(now, nearest) >= LEAST_DISTANCE + np.where(unfamiliar, other_swing, familiar_swing)
    flagged = is_large & (evidence > needed) & (rows >= FEWEST_ROWS)
    # Of a share and its complement, the one that grew is easier to read.
    at = int(np.argmax(np.where(flagged | ~flagged.any(), evidence + 1e-6 * (now > then), -1)))
    which = _in_words(trained, int(starts[at]), int(stops[at]), schema, verb)
    change = f"{_percent(now[at])} of the rows {which}, against {_percent(then[at])} in training."
    moved = distance(now, then)[at]
    return ColumnDrift(name=name, measure=trained.measure, distance=moved, drifted=flagged[at], change=change)


def _evidence(now: Array, rows: int, then: Array, trained_rows: int) -> Array:
    """The log likelihood ratio of two shares against one. Both samples count, so a small training set raises no
    alarms however many rows follow."""
    pooled = (now * rows + then * trained_rows) / (rows + trained_rows)
    found: Array = (rows + trained_rows) * _entropy(pooled) - rows * _entropy(now) - trained_rows * _entropy(then)
    return found


def _entropy(share: Array) -> Array:
    both = np.clip([share, 1 - share], 1e-300, 1)
    found: Array = -(both * np.log(both)).sum(axis=0)
    return found


def _in_words(trained: Distribution, start: int, stop: int, schema: ColumnSchema | None, verb: str) -> str:
    """What the rows in these bins have in common, to follow "12% of the rows"."""
    if start == trained.bins - 1:
        return "have no value"
    if trained.measure == "category" and start >= len(trained.levels):
        return "have a rare or new category" if stop - start == trained.others else "share a few rare or new categories"
    if start == trained.bins - 2:
        return "are not whole numbers"
    if trained.measure == "category":
        return f"{verb} {quoted(as_value(schema, trained.levels[start]) if schema else trained.levels[start])}"

    def edge(at: int) -> str:
        if schema and schema.type == "datetime":
            return str(np.datetime64(int(np.clip(trained.edges[at], -6e10, 2e11)), "s"))[:10]
        return f"{trained.edges[at]:.6g}"

    if start == 0:
        return f"{verb} below {edge(stop - 1)}"
    if stop == trained.bins - 2:
        return f"{verb} above {edge(start - 1)}"
    return f"{verb} between {edge(start - 1)} and {edge(stop - 1)}"


def _percent(share: float) -> str:
    return f"{share:.1%}" if 0 < min(share, 1 - share) < 0.1 else f"{share:.0%}"
