"""What is printed about a job or sweep."""

import json
from collections.abc import Iterable
from pathlib import Path

from fitd.cli._console import say, say_json, say_table, tell
from fitd.cli._curl import curl_line
from fitd.client.client import Client
from fitd.client.running import fate, succeeded
from fitd.client.terminal import figure
from fitd.errors import NotFound
from fitd.specs.base import Notice
from fitd.specs.job import Job, Promotion
from fitd.specs.metrics import LOWER_IS_BETTER, METRIC_NAMES, Metrics
from fitd.specs.sweep import Sweep

_PARTS = ("train", "validation", "test", "baseline")
_SHOWN_TRIALS = 10


def tell_notices(kind: str, notices: Iterable[Notice]) -> None:
    for notice in notices:
        tell(f"{kind}: {notice.message}")


def conclude(
    client: Client, ended: Job | Sweep, as_json: bool, alias: str | None = None, file: Path | None = None
) -> None:
    """Print the result, or raise why there is none."""
    if as_json:
        say_json(ended)
    succeeded(ended)
    if not as_json:
        say_outcome(client, ended, alias, file)


def say_outcome(client: Client, work: Job | Sweep, alias: str | None = None, file: Path | None = None) -> None:
    """`alias` is the one that was asked for, and `file` what was trained on."""
    if work.status != "succeeded":
        say(fate(work) if work.finished_at else f"{work.id} is {work.status}.")
        return
    if isinstance(work, Sweep):
        _say_trials(work)
    try:
        model = client.models.get(work)
    except NotFound:
        say(f"{work.id} succeeded, and its model has been deleted since.")
        if isinstance(work, Job) and work.metrics:
            _say_metrics(work.metrics, work.spec["task"])
        return
    took = f" in {work.train_seconds:.2f} s" if isinstance(work, Job) and work.train_seconds is not None else ""
    say(f"{work.id} trained {model.id} ({model.type}, {model.task}){took}.")
    if work.promotion:
        say(_promotion(work.promotion))
        alias = alias if work.promotion.moved else None
    say()
    _say_metrics(model.metrics, model.task)
    say()
    say(curl_line(client, alias or model.id, model.example, file))


def _promotion(promotion: Promotion) -> str:
    against = "" if promotion.incumbent is None else f" against {figure(promotion.incumbent)}"
    outcome = "moved" if promotion.moved else "stays"
    return f"The alias {outcome}: {promotion.metric} {figure(promotion.candidate)}{against}."


def _say_metrics(metrics: Metrics, task: str) -> None:
    parts = {name: scores for name in _PARTS if (scores := getattr(metrics, name))}
    folds = metrics.cross_validation or {}
    rows = [["rows", *(f"{scores.rows:,}" for scores in parts.values()), *([""] if folds else [])]]
    for name in METRIC_NAMES[task][1:]:
        rows.append([name, *(figure(getattr(scores, name)) for scores in parts.values())])
        if folds:
            rows[-1].append(f"{figure(folds[name].mean)} ± {figure(folds[name].std)}" if name in folds else "-")
    say_table(["", *parts, *(["folds"] if folds else [])], rows, figures=True)


def _say_trials(sweep: Sweep) -> None:
    scored = [trial for trial in sweep.trials if trial.value is not None]
    ranked = sorted(scored, key=lambda trial: trial.value or 0, reverse=sweep.metric not in LOWER_IS_BETTER)[
        :_SHOWN_TRIALS
    ]
    paths = list(sweep.spec["space"])
    rows = [[one.job, figure(one.value), *(_parameter(one.params.get(path)) for path in paths)] for one in ranked]
    say_table(["job", sweep.metric, *paths], rows)
    if len(sweep.trials) > len(ranked):
        say(f"The best {len(ranked)} of {len(sweep.trials)} trials.")
    say()


def _parameter(value: object) -> object:
    if isinstance(value, float):
        return figure(value)
    return json.dumps(value) if isinstance(value, list | dict | bool) else value
