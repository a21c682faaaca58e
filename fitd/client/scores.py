"""Metrics as the cells of a table, for the commands and for notebooks."""

from fitd.client.terminal import format_number
from fitd.specs.metrics import COMPARABLE_METRICS, Metrics

_PARTS = ("train", "validation", "test", "baseline")


def metric_table(metrics: Metrics) -> tuple[list[str], list[list[str]]]:
    """The header and the rows."""
    parts = {name: scores for name in _PARTS if (scores := getattr(metrics, name))}
    folds = metrics.cross_validation or {}
    rows = [["rows", *(f"{scores.rows:,}" for scores in parts.values()), *([""] if folds else [])]]
    for name in filter(metrics.train.model_fields_set.__contains__, COMPARABLE_METRICS):
        rows.append([name, *(format_number(getattr(scores, name)) for scores in parts.values())])
        if folds:
            rows[-1].append(
                f"{format_number(folds[name].mean)} ± {format_number(folds[name].std)}" if name in folds else "-"
            )
    return ["", *parts, *(["folds"] if folds else [])], rows


def score_cell(metrics: Metrics, metric: str | None = None) -> str | None:
    """Such as `test rmse 4.2`, from the rows that lists are sorted by. The default metric is one that fits the job."""
    known = metrics.train.model_fields_set
    is_binary = "positive_class" in known and metrics.train.positive_class is not None
    usual = ("roc_auc",) if is_binary else ("accuracy", "pinball", "rmse")
    metric = metric or next(filter(known.__contains__, usual), None)
    if metric not in known or metric is None:
        return None
    values = {
        "test": getattr(metrics.test, metric, None),
        "folds": getattr((metrics.cross_validation or {}).get(metric), "mean", None),
        "validation": getattr(metrics.validation, metric, None),
        "train": getattr(metrics.train, metric),
    }
    return next((f"{part} {metric} {format_number(one)}" for part, one in values.items() if one is not None), None)
