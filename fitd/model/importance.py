"""Permutation importance: how much worse a model does when one column's values change places."""

from pathlib import Path

import numpy as np

from fitd.columns import Array
from fitd.encoding.target import Amounts
from fitd.families.dense.network import ACTIVATIONS, combine, forward
from fitd.metrics.scores import mean_loss
from fitd.model.evaluation import encoded_for, labelled_for
from fitd.model.holdout import Holdout
from fitd.model.labelled import Labelled, usable_rows
from fitd.model.source import Source
from fitd.model.trained import TrainedModel
from fitd.specs.dataset import Profile
from fitd.specs.model import FeatureImportance, Importance

_SHUFFLES = 5
_MOST_ROWS, _LEAST_ROWS = 5_000, 200
_MOST_MULTIPLICATIONS = 2 * 10**11  # Wide tables and large ensembles get fewer rows, to keep within seconds.


@np.errstate(all="ignore")
def importance(model: TrainedModel, dataset: Profile, table: Path) -> Importance:
    """`dataset` is the one that the model was trained on."""
    random = np.random.default_rng(model.spec.seed)
    source = Source(table, dataset, model.schemas)
    labelled = usable_rows(labelled_for(model, source), source, model.spec, [])
    parts = Holdout(model.spec, source, labelled).parts
    held_out = np.union1d(parts.validation, parts.test)
    rows = held_out if len(held_out) > 1 else parts.train
    sample = labelled[rows].sample(_affordable_rows(model), model.spec.seed)
    x = np.concatenate(list(encoded_for(model, source, sample)))
    # A shuffle changes few inputs, so only their share of the first layer's sums is computed again.
    sums = [x @ network[0].weight.T + network[0].bias for network in model.networks]
    unshuffled = _error(model, sums, sample)

    features = []
    for name, span in model.encoder.spans.items():
        shares = [x[:, span] @ network[0].weight[:, span].T for network in model.networks]
        errors = []
        for order in (random.permutation(len(x)) for _ in range(_SHUFFLES)):
            shuffled = [total + (share[order] - share) for total, share in zip(sums, shares, strict=True)]
            errors.append(_error(model, shuffled, sample) - unshuffled)
        known = bool(np.isfinite(errors).all())
        mean, std = (float(np.mean(errors)), float(np.std(errors))) if known else (None, None)
        features.append(FeatureImportance(name=name, importance=mean, std=std))
    return Importance(
        features=sorted(features, key=lambda feature: -(feature.importance or 0)),
        metric="rmse" if model.spec.task == "regression" else "log_loss",
        rows=len(sample),
        held_out=rows is held_out and not model.spec.refit,
    )


def _affordable_rows(model: TrainedModel) -> int:
    per_row = sum(layer.weight.size for network in model.networks for layer in network[1:]) + 1_000
    return max(_LEAST_ROWS, min(_MOST_ROWS, _MOST_MULTIPLICATIONS // (per_row * _SHUFFLES * len(model.schemas))))


def _error(model: TrainedModel, first_sums: list[Array], sample: Labelled) -> float:
    target = model.description.target
    outputs = [
        forward(network[1:], ACTIVATIONS[network[0].activation](sums))
        for network, sums in zip(model.networks, first_sums, strict=True)
    ]
    answers = combine(outputs, target.head)
    if isinstance(target, Amounts):
        return float(np.sqrt(np.mean((target.decode(answers) - sample.actual) ** 2, axis=0)).mean())
    return mean_loss("cross_entropy", target.head, answers, target.encode(sample.actual, np.float64), None)
