"""What a job takes over from the model that it continues."""

from typing import TypeVar

from fitd.errors import quoted
from fitd.specs.base import Options
from fitd.specs.job import JobSpec
from fitd.specs.network import HiddenLayer
from fitd.specs.resolve.refusals import refusal, refuse_given

Part = TypeVar("Part", bound=Options)


def inherit(spec: JobSpec, parent: JobSpec) -> JobSpec:
    refuse_given(spec, "", ["exclude"], "a continued model keeps its features.")
    if spec.split.folds:
        raise refusal("split.folds", "the continued model may have seen every fold's rows, so scores would mislead.")
    model = spec.model.without("type") if spec.model.type == "auto" else spec.model
    model = _kept(model, parent.model, "model.", "type", "output_activation", "bias", "ensemble")
    if "layers" in model.given and _shapes(model.layers) != _shapes(parent.model.layers):
        raise refusal("model.layers", "a continued model keeps its units and activations; only dropout may change.")
    if parent.model.type == "mlp":
        model = model.filled(layers=parent.model.layers)
    preprocessing = _kept(
        spec.preprocessing, parent.preprocessing, "preprocessing.", *type(spec.preprocessing).model_fields
    )
    spec = _kept(spec, parent, "", "target", "features", "types", "task", "positive_class")
    return spec.changed(model=model, preprocessing=preprocessing)


def _kept(mine: Part, parents: Part, prefix: str, *names: str) -> Part:
    for name in mine.given.intersection(names):
        if getattr(mine, name) != (value := getattr(parents, name)):
            raise refusal(prefix + name, f"the continued model has {quoted(value)}, and keeps it.")
    return mine.filled(**{name: getattr(parents, name) for name in parents.given.intersection(names)})


def _shapes(layers: list[HiddenLayer]) -> list[tuple[int, str]]:
    return [(layer.units, layer.activation) for layer in layers]
