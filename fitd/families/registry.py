"""Every family by its `model.type`, and every predictor by its stored kind."""

from collections.abc import Mapping
from typing import Any

from fitd.columns import Array
from fitd.families.base import Cost, Family, Predictor
from fitd.families.blend import Blend, Blended
from fitd.families.conv.family import Conv
from fitd.families.conv.network import ConvNetworks
from fitd.families.dense.family import Dense
from fitd.families.dense.network import DenseNetworks
from fitd.families.linear import Linear
from fitd.families.picture import PictureScores
from fitd.families.text import TextScores
from fitd.families.trees.family import Boosted
from fitd.families.trees.forest import Trees
from fitd.specs.dataset import Dataset
from fitd.specs.job import JobSpec
from fitd.specs.network import ModelType

FAMILIES: dict[ModelType, Family] = {
    "linear_regression": Linear("values"),
    "logistic_regression": Linear("sigmoid"),
    "softmax_regression": Linear("softmax"),
    "mlp": Dense(),
    "cnn": Conv(),
    "text": TextScores(),
    "picture": PictureScores(),
    "trees": Boosted(),
    "blend": Blended(),
}
PREDICTORS: dict[str, type[Predictor]] = {one.kind: one for one in (DenseNetworks, Blend, ConvNetworks, Trees)}


def family_of(spec: JobSpec) -> Family:
    """For a spec whose type is no longer `auto`."""
    return FAMILIES[spec.model.type]


def cost_of(spec: JobSpec, dataset: Dataset) -> Cost:
    return family_of(spec).cost(spec, dataset)


def load_predictor(structure: Mapping[str, Any], tensors: Mapping[str, Array]) -> Predictor:
    return PREDICTORS[structure["kind"]].load(structure, tensors)
