"""`fitd.Classifier` and `fitd.Regressor`: scikit-learn estimators that train and predict on a fitd service."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from fitd.client import tables
from fitd.client.client import Client
from fitd.client.predicting import PredictionResult
from fitd.client.specs import merged
from fitd.columns import Array
from fitd.data.parsing.names import unique_names
from fitd.data.parsing.words import tidy
from fitd.errors import FitdError, InvalidInput
from fitd.specs.base import Notice
from fitd.specs.job import Task

_HYPERPARAMETERS = ("optimizer", "learning_rate", "batch_size", "epochs", "l1", "l2")


class InvalidValue(InvalidInput, ValueError):
    """A refusal of an estimator's data or parameters, of the class that scikit-learn expects."""


@contextmanager
def _refusals_as_value_errors() -> Iterator[None]:
    try:
        yield
    except InvalidInput as error:
        raise InvalidValue(error.detail, code=error.code, loc=error.loc) from None


@dataclass(eq=False, repr=False)  # scikit-learn has its own repr, and compares estimators by identity.
class Estimator(BaseEstimator):  # type: ignore[misc]
    """A parameter left at None is the service's to choose. `spec` holds any other fields of a job spec."""

    model: str = "auto"
    _: KW_ONLY
    hidden_layer_sizes: Sequence[int] | None = None
    activation: str | None = None
    dropout: float | None = None
    optimizer: str | None = None
    learning_rate: float | None = None
    batch_size: int | str | None = None
    epochs: int | None = None
    l1: float | None = None
    l2: float | None = None
    random_state: int | None = None
    spec: Mapping[str, Any] | None = None
    client: Client | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        accepts = tags.input_tags
        accepts.allow_nan = accepts.string = accepts.categorical = accepts.sparse = accepts.three_d_array = True
        return tags

    @_refusals_as_value_errors()
    def _fit(self, X: Any, targets: Sequence[Any], y: Any, sample_weight: Any, task: Task) -> None:
        """`targets` are the columns that `y` is sent as."""
        inputs = self._inputs(X, reset=True)
        extras = [*targets, *([] if sample_weight is None else [column_or_1d(sample_weight, dtype=float)])]
        if sample_weight is not None and not extras[-1].any():
            raise InvalidInput("Every sample's weight is zero.")
        wanted = [*_target_names(y, len(targets)), "sample_weight"][: len(extras)]
        names = unique_names([*inputs, *wanted])[0][len(inputs) :]
        given = dict(self.spec or {})
        # scikit-learn holds out its own test rows, and expects every column to be used.
        defaults = {"split": {"test": 0}, "features": list(inputs), "task": task}
        weights = {} if sample_weight is None else {"sample_weight": names[-1]}
        spec = merged({"tags": {"client": "scikit-learn"}}, defaults | given, self._own_fields(), weights)
        with self._connected() as client:
            dataset = client.upload(inputs | dict(zip(names, extras, strict=True)))
            try:
                target = names[0] if len(targets) == 1 else names[: len(targets)]
                self.job_ = client.train(dataset, target, progress=False, **spec)
            finally:
                with suppress(FitdError):
                    client.datasets.delete(dataset)
        self.model_, self.columns_ = str(self.job_.model), list(inputs)
        _warn([one for one in self.job_.warnings if not one.routine])

    def _own_fields(self) -> dict[str, Any]:
        model = _given(type=None if self.model == "auto" else self.model)
        each_layer = _given(activation=self.activation, dropout=self.dropout)
        if self.hidden_layer_sizes is not None:
            model["layers"] = [{"units": units, **each_layer} for units in np.atleast_1d(self.hidden_layer_sizes)]
        elif each_layer:
            raise InvalidInput(f"`{next(iter(each_layer))}` applies to hidden layers; give `hidden_layer_sizes` too.")
        hyperparameters = _given(**{name: getattr(self, name) for name in _HYPERPARAMETERS})
        return _given(model=model or None, hyperparameters=hyperparameters or None, seed=self.random_state)

    @_refusals_as_value_errors()
    def _predict(self, X: Any) -> PredictionResult:
        check_is_fitted(self, "model_")
        inputs = dict(zip(self.columns_, self._inputs(X, reset=False).values(), strict=True))
        with self._connected() as client:
            answer = client.predict(self.model_, inputs)
        _warn(answer.warnings)
        return answer

    def _inputs(self, X: Any, *, reset: bool) -> dict[str, Any]:
        if not tables.has_names(X) and (X := tables.as_array(X)).ndim == 1:
            raise ValueError("X must have a row for each sample. Reshape your data: X.reshape(-1, 1) is one feature.")
        if isinstance(X, np.ndarray) and not X.size and (reset or len(X)):
            check_array(X, dtype=None, allow_nd=True)  # for its message
        validate_data(self, X, reset=reset, skip_check_array=True)
        return tables.named_columns(X, index=False)

    def _connected(self) -> AbstractContextManager[Client]:
        return Client() if self.client is None else nullcontext(self.client)


class Classifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    """Predicts classes. After `fit`, `job_` is the job and `model_` the id of its model."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        labels = column_or_1d(y, warn=True)
        check_classification_targets(labels)
        classes, codes = np.unique(labels, return_inverse=True)
        counted = np.asarray(1 if sample_weight is None else sample_weight) != 0
        if (count := len(np.unique(codes[counted] if counted.shape == codes.shape and counted.any() else codes))) < 2:
            raise InvalidValue(f"A classifier needs samples of two classes or more, and y has {count} class(es).")
        sent = _sendable(classes)
        column = pa.DictionaryArray.from_arrays(codes, sent) if isinstance(sent[0], str) else np.array(sent)[codes]
        self._fit(X, [column], y, sample_weight, "classification")
        self.classes_ = classes
        return self

    def predict(self, X: Any) -> Array:
        """Labels, of the type that `fit` was given."""
        positions = self._positions(self._predict(X).predictions.tolist())
        labels: Array = self.classes_[positions]
        return labels

    def predict_proba(self, X: Any) -> Array:
        """[rows, classes], in the order of `classes_`."""
        answer = self._predict(X)
        probabilities = np.zeros((len(answer.predictions), len(self.classes_)))
        probabilities[:, self._positions(answer.classes or [])] = answer.probabilities
        return probabilities

    def _positions(self, labels: list[Any]) -> Array:
        if None in labels:
            raise InvalidInput(f"Row {labels.index(None) + 1} holds numbers so large that it has no prediction.")
        position = {label: at for at, label in enumerate(_sendable(self.classes_))}
        return np.fromiter(map(position.__getitem__, labels), np.intp, len(labels))


class Regressor(RegressorMixin, Estimator):  # type: ignore[misc]
    """Predicts one number a row, or several. After `fit`, `job_` is the job and `model_` the id of its model."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        if y is None:
            raise InvalidValue("Regressor requires y to be passed, but the target y is None.")
        values = check_array(y, ensure_2d=False, dtype=float, input_name="y")
        self._fit(X, list(values.reshape(len(values), -1).T), y, sample_weight, "regression")
        self.target_shape_ = values.shape[1:]
        return self

    def predict(self, X: Any) -> Array:
        """Shaped as the `y` that `fit` was given."""
        return self._predict(X).predictions.reshape(-1, *self.target_shape_)


def _given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _target_names(y: Any, count: int) -> list[str]:
    if tables.has_names(y):
        return list(tables.named_columns(y, index=False))
    return [str(getattr(y, "name", None) or "y")] if count == 1 else [f"y{at}" for at in range(count)]


def _sendable(classes: Array) -> list[Any]:
    """The labels themselves, so that the model serves them to anyone; positions if the service would alter one."""
    labels: list[Any] = classes.tolist()
    are_words = all(isinstance(label, str) and label and label == tidy(label) for label in labels)
    are_numbers = all(isinstance(label, int | float) and abs(label) < 2**53 for label in labels)
    return labels if are_words or are_numbers else list(range(len(labels)))


def _warn(notices: Iterable[Notice]) -> None:
    for notice in notices:
        warnings.warn(notice.message, stacklevel=4)
