"""Permutation importance: how much worse a model does when one column's values change places."""

from itertools import islice
from pathlib import Path

import numpy as np

from fitd.encoding.target import RegressionTarget
from fitd.families.base import Outputs
from fitd.families.registry import family_of
from fitd.metrics.loss import combine, mean_loss, pinball
from fitd.model.evaluation import labelled_for
from fitd.model.trained import TrainedModel
from fitd.sampling.rows import FeatureReader, Labelled, usable_rows
from fitd.sampling.splits import Holdout
from fitd.specs.dataset import Profile
from fitd.specs.hyperparameters import Hyperparameters
from fitd.specs.model import FeatureImportance, Importance

_LOG_LOSS = Hyperparameters(loss="cross_entropy")
_SHUFFLES = 5
_MOST_ROWS, _LEAST_ROWS = 5_000, 200
_MOST_MULTIPLICATIONS = 2 * 10**11  # Wide tables and large ensembles get fewer rows, to keep within seconds.
_MOST_ENCODING_WORK = 2 * 10**12  # Rows are encoded once, but a picture's takes long.


@np.errstate(all="ignore")
def importance(model: TrainedModel, dataset: Profile, table: Path) -> Importance:
    """`dataset` is the one that the model was trained on."""
    random = np.random.default_rng(model.spec.seed)
    reader = FeatureReader(table, dataset, model.description.features)
    labelled, _ = usable_rows(labelled_for(model, reader), reader, model.spec)
    parts = Holdout(model.spec, reader, labelled).parts
    trained_on_validation = family_of(model.spec).bags and len(parts.test) > 1
    held_out = parts.test if trained_on_validation else np.union1d(parts.validation, parts.test)
    rows = held_out if len(held_out) > 1 else parts.train
    sample = labelled[rows].sample(_affordable_rows(model), model.spec.seed)
    predictor, spans = model.predictor, model.encoder.spans
    chunks = reader.chunks(sample.positions, model.chunk_rows)
    x = np.concatenate([model.encoder.encode(chunk, predictor.dtype) for chunk in chunks])
    unshuffled = _error(model, predictor.outputs(x), sample)
    permutations = ((span, [random.permutation(len(x)) for _ in range(_SHUFFLES)]) for span in spans.values())
    shuffled, features = predictor.permuted_outputs(x, permutations), []
    for name in spans:
        errors = [_error(model, outputs, sample) - unshuffled for outputs in islice(shuffled, _SHUFFLES)]
        known = bool(np.isfinite(errors).all())
        mean, std = (float(np.mean(errors)), float(np.std(errors))) if known else (None, None)
        features.append(FeatureImportance(name=name, importance=mean, std=std))
    return Importance(
        features=sorted(features, key=lambda feature: -(feature.importance or 0)),
        metric=model.spec.main_metric,
        rows=len(sample),
        held_out=rows is held_out and not model.spec.refit,
    )


def _affordable_rows(model: TrainedModel) -> int:
    per_row = model.predictor.work_per_permuted_row + 1_000
    most = min(_MOST_ROWS, _MOST_ENCODING_WORK // (1 + sum(one.work_per_row for one in model.encoder.encodings)))
    return max(_LEAST_ROWS, min(most, _MOST_MULTIPLICATIONS // (per_row * _SHUFFLES * len(model.schemas))))


def _error(model: TrainedModel, outputs: Outputs, sample: Labelled) -> float:
    target = model.description.target
    answers = combine(outputs, target.head)
    if (settings := model.spec.hyperparameters).loss == "quantile":
        return float(pinball(sample.actual, target.decode(answers), settings.quantile).mean())
    if isinstance(target, RegressionTarget):
        return float(np.sqrt(np.mean((target.decode(answers, sample.exposure) - sample.actual) ** 2, axis=0)).mean())
    return mean_loss(_LOG_LOSS, target.head, answers, target.encode(sample.actual, np.float64), None)
