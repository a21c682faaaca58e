"""How the target becomes what a predictor learns, and back. Stored in every model."""

import math
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fitd.columns import Array
from fitd.encoding.base import Input
from fitd.metrics.loss import Head
from fitd.specs.base import Label, Schema

Transform = Literal["none", "log", "log1p"]


def transformed(values: Array, transform: Transform) -> Array:
    return values if transform == "none" else np.log(values) if transform == "log" else np.log1p(values)


class RegressionTarget(Schema):
    """A regression's targets. Actual values are float64 [rows, targets]."""

    kind: Literal["amounts"] = "amounts"
    head: Head = "values"
    names: list[str]
    transform: Transform
    centre: list[float]
    scale: list[float]
    non_negative: bool = False

    def outputs(self) -> list[Input]:
        figures = zip(self.names, self.centre, self.scale, strict=True)
        if self.head == "exp":  # The outputs are logarithms, so the scale shifts them.
            return [Input(name, name, None, math.log(scale)) for name, _, scale in figures]
        return [Input(name, name, None, centre, scale) for name, centre, scale in figures]

    def encode(self, actual: Array, dtype: type[np.floating]) -> Array:
        encoded: Array = (transformed(actual, self.transform) - self.centre) / self.scale
        return encoded.astype(dtype, copy=False)

    def decode(self, answer: Array, exposure: Array | None = None) -> Array:
        values: Array = answer * self.scale + self.centre
        if self.transform != "none":
            values = np.exp(values) if self.transform == "log" else np.expm1(values)
        if self.non_negative:
            values = np.maximum(values, 0)
        return values if exposure is None else values * exposure


class ClassTarget(Schema):
    """A classifier's target. Actual values are int32 [rows], indexes into `labels`."""

    kind: Literal["classes"] = "classes"
    head: Head
    name: str
    levels: list[Label]  # as the column holds them
    labels: list[Label]  # as the user wrote them
    positive: int | None  # with two classes
    threshold: float | None

    @property
    def reference(self) -> int:
        """The class against which coefficients are measured."""
        return 0 if self.positive is None else 1 - self.positive

    def outputs(self) -> list[Input]:
        labels = [self.labels[1 - self.reference]] if self.head == "sigmoid" else self.labels
        return [Input(str(label), self.name, label) for label in labels]

    def encode(self, actual: Array, dtype: type[np.floating]) -> Array:
        encoded: Array = (actual == self.positive).astype(dtype)[:, None] if self.head == "sigmoid" else actual
        return encoded

    def decode(self, answer: Array) -> Array:
        """Each class's probability."""
        if self.head != "sigmoid":
            return answer
        return np.concatenate((1 - answer, answer) if self.positive else (answer, 1 - answer), axis=1)

    def decide(self, probabilities: Array, threshold: float | None = None) -> Array:
        """Each row's class."""
        if self.positive is None:
            return probabilities.argmax(axis=1)  # type: ignore[no-any-return]
        least = self.threshold if threshold is None else threshold
        return np.where(probabilities[:, self.positive] >= least, self.positive, self.reference)


Target = Annotated[RegressionTarget | ClassTarget, Field(discriminator="kind")]
