"""What is printed about a job or sweep: its metrics, its trials, and a curl line that uses its model."""

import json
import shlex
from pathlib import Path
from typing import Any
from urllib.request import getproxies

import httpx

from fitd.cli.console import echo, echo_json, echo_table
from fitd.client.client import Client
from fitd.client.connection import is_local, path, token_for
from fitd.client.replies import Job, Sweep
from fitd.client.resources import describe_end, require_success
from fitd.client.scores import metric_table
from fitd.client.terminal import UNPRINTABLE, format_number
from fitd.errors import NotFound
from fitd.specs.job import Promotion
from fitd.specs.metrics import Metrics, shortfall

_SHOWN_TRIALS = 10
_LONGEST_BODY = 2000  # characters; pictures and very wide rows go as a file


def echo_result(
    client: Client, ended: Job | Sweep, as_json: bool, alias: str | None = None, file: Path | None = None
) -> None:
    """Print the result, or raise why there is none."""
    if as_json:
        echo_json(ended)
    require_success(ended)
    if not as_json:
        echo_outcome(client, ended, alias, file)


def echo_outcome(client: Client, work: Job | Sweep, alias: str | None = None, file: Path | None = None) -> None:
    """`alias` is the one that was asked for, and `file` what was trained on."""
    if work.status != "succeeded":
        echo(describe_end(work) if work.finished_at else f"{work.id} is {work.status}.")
        return
    if isinstance(work, Sweep):
        _echo_trials(work)
    try:
        model = client.models.get(work)
    except NotFound:
        echo(f"{work.id} succeeded, and its model has been deleted since.")
        if isinstance(work, Job) and work.metrics:
            _echo_metrics(work.metrics)
        return
    took = ""
    if isinstance(work, Job) and work.started_at and work.finished_at:  # `train_seconds` would leave out embedding.
        took = f" in {(work.finished_at - work.started_at).total_seconds():.2f} s"
    echo(f"{work.id} trained {model.id} ({model.type}, {model.task}){took}.")
    if model.summary:
        echo(model.summary)
    if work.promotion:
        echo(_promotion(work.promotion))
        alias = alias if work.promotion.moved else None
    echo()
    _echo_metrics(model.metrics)
    echo()
    echo(curl_line(client, alias or model.id, model.example, file))


def _promotion(promotion: Promotion) -> str:
    against = "" if promotion.incumbent is None else f" against {format_number(promotion.incumbent)}"
    outcome = "moved" if promotion.moved else "stays"
    return f"The alias {outcome}: {promotion.metric} {format_number(promotion.candidate)}{against}."


def _echo_metrics(metrics: Metrics) -> None:
    echo_table(*metric_table(metrics), numeric=True)


def _echo_trials(sweep: Sweep) -> None:
    scored = [trial for trial in sweep.trials if trial.value is not None]
    scored.sort(key=lambda trial: shortfall(sweep.metric, trial.value or 0))
    ranked = scored[:_SHOWN_TRIALS]
    paths = list(sweep.spec["space"])
    rows = [
        [one.job, format_number(one.value), *(_parameter(one.params.get(path)) for path in paths)] for one in ranked
    ]
    echo_table(["job", sweep.metric, *paths], rows)
    if len(sweep.trials) > len(ranked):
        echo(f"The best {len(ranked)} of {len(sweep.trials)} trials.")
    echo()


def _parameter(value: object) -> object:
    if isinstance(value, float):
        return format_number(value)
    return json.dumps(value) if isinstance(value, list | dict | bool) else value


def curl_line(client: Client, model: str, example: dict[str, Any], file: Path | None) -> str:
    address, url = httpx.URL(client.url), client.url + path("models", model, "predict")
    body = UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(example, ensure_ascii=False))
    if len(body) <= _LONGEST_BODY:
        words = [url, "-H", "Content-Type: application/json", "-d", body]
    else:
        words = [f"{url}?format=csv", "-F", f"file=@{_form_name(file)}"]
    if is_local(address) and getproxies().keys() & {"http", "https", "all"}:
        words += ["--noproxy", "*"]
    token = ' -H "Authorization: Bearer $FITD_TOKEN"' if token_for(address, None) else ""
    return shlex.join(["curl", *words]) + token


def _form_name(file: Path | None) -> str:
    """In curl's own quotes, without which it would cut the name at a comma or semicolon."""
    if file is None or not file.is_file() or UNPRINTABLE.search(str(file)):
        return "FILE"
    return json.dumps(str(file), ensure_ascii=False)
