"""A model's summary: what was held out and why, how good it is beside a constant guess, and the gravest warning."""

import math
from collections.abc import Sequence

from fitd.errors import listed, quoted
from fitd.specs.base import Notice
from fitd.specs.job import JobSpec
from fitd.specs.metrics import Metrics, Scores
from fitd.specs.warnings import DANGERS

BEWARE = "Beware:"  # begins the last sentence, if there is a warning


def summarize(spec: JobSpec, metrics: Metrics, warnings: Sequence[Notice], *, has_copies: bool = False) -> str:
    """Whoever may predict can read it, so it quotes no value from the data but the name of a class."""
    scores = metrics.test or metrics.validation or metrics.train
    sentences = [_rows(spec, metrics, scores.rows, has_copies)]
    if metrics.baseline is not None:
        sentences += (_errors if spec.task == "regression" else _classes)(spec, scores, metrics.baseline)
    gravest = next((one for code in DANGERS for one in warnings if one.code == code), None)
    if gravest is not None:
        column = "a column" if gravest.column is None else quoted(gravest.column)
        sentences.append(f"{BEWARE} {DANGERS[gravest.code].format(column=column)} ({gravest.code}).")
    return " ".join(sentences)


def _rows(spec: JobSpec, metrics: Metrics, count: int, has_copies: bool) -> str:
    split, rows = spec.split, f"{count:,} row{'s' * (count != 1)}"
    if not (metrics.test or metrics.validation):
        return f"No rows were held out, so it is scored on the {rows} that it learned from, which flatters it."
    if split.column is not None and (metrics.test or not split.validation):
        scored = f"the {rows} that {quoted(split.column)} sets aside"
    elif split.key is not None:
        scored = f"{rows} whose {quoted(split.key)} it had never seen, since rows that share one are alike"
    elif split.order_by is not None and (metrics.test or split.validation_rows == "latest"):
        scored = f"the latest {rows} by {quoted(split.order_by)}, since it will be asked about later ones"
    elif has_copies:
        scored = f"{rows} held out at random together with their copies, since the table repeats rows"
    else:
        scored = f"{rows} held out at random"
    return f"Scored on {scored}{', then fitted again on all rows' * spec.refit}."


def _errors(spec: JobSpec, scores: Scores, baseline: Scores) -> list[str]:
    if spec.hyperparameters.loss == "quantile":
        aim = f"It predicts the value that {_percent(spec.hyperparameters.quantile)} of such rows should stay below"
        if scores.pinball is None or baseline.pinball is None:
            return [f"{aim}."]
        mine, constant = _amount(scores.pinball), _amount(baseline.pinball)
        return [f"{aim}; its pinball loss is {mine}, and one value for all rows has {constant}."]
    if scores.targets:  # Each has its own units.
        if scores.r2 is None:
            return ["Its targets do not vary in those rows."]
        return [f"It explains {_percent(max(scores.r2, 0))} of the variation in {listed(spec.targets, 3)}, on average."]
    if scores.mae is None or baseline.mae is None:
        return ["Its errors are too large to state."]
    guess = "the average" if spec.exposure is None else f"the average for each unit of {quoted(spec.exposure)}"
    gain = 0.0 if scores.deviance is None or not baseline.deviance else 1 - scores.deviance / baseline.deviance
    if gain > 0 and scores.mae >= baseline.mae:  # Among mostly zeros, a good model need not be typically nearer.
        return [f"Its deviance is {_percent(gain)} lower than that of always guessing {guess}."]
    return [f"Typically off by {_amount(scores.mae)}; always guessing {guess} is off by {_amount(baseline.mae)}."]


def _classes(spec: JobSpec, scores: Scores, baseline: Scores) -> list[str]:
    right = (
        f"Right for {_percent(scores.accuracy or 0)} of them; "
        f"always guessing one class is right for {_percent(baseline.accuracy or 0)}."
    )
    # Accuracy hides what happens to a rare class.
    present = [one for one in scores.per_class or [] if one.recall is not None]
    if len(present) < 2:
        return [right]
    if scores.positive_class is None:
        worst = min(present, key=lambda one: one.recall or 0)
        if worst.recall == 1:
            return [right]
        return [right, f"It does worst on {quoted(worst.label)}, finding {_percent(worst.recall or 0)} of those."]
    rare = min(present, key=lambda one: (one.rows, one.label != scores.positive_class))
    found = f"It finds {_percent(rare.recall or 0)} of the rows that are {quoted(rare.label)}"
    if rare.precision is None:
        return [right, f"{found}."]
    return [right, f"{found}, and is right {_percent(rare.precision)} of the times that it says so."]


def _amount(value: float) -> str:
    """Three digits at least, and all that stand before the point."""
    if not 1e-4 <= value < 1e15:
        return f"{value:.3g}"
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value)))}f}"


def _percent(share: float) -> str:
    """Only all and none are 100% and 0%."""
    return f"{share if share in (0, 1) else min(max(share, 0.001), 0.999):.1%}".replace(".0%", "%")
