"""`mlp`: the shape of its networks, and what it accepts in a spec."""

from itertools import pairwise
from typing import Any

from fitd.encoding.encoder import encoding_of
from fitd.errors import InvalidInput
from fitd.families.base import Cost, Family
from fitd.families.dense.cost import gradient_cost
from fitd.families.dense.optimizer import GRADIENT_OPTIONS, resolve_optimizer
from fitd.families.sizes import columns_of, input_width
from fitd.specs.base import Notice
from fitd.specs.dataset import Dataset
from fitd.specs.hyperparameters import Loss
from fitd.specs.job import JobSpec
from fitd.specs.network import GivenInit, HiddenLayer, ModelSpec, NormalInit, UniformInit
from fitd.specs.refusals import Inapplicable, inherited, refusal
from fitd.specs.warnings import warning

_DEFAULT_LAYERS = [HiddenLayer(units=128), HiddenLayer(units=128)]
# Trials that differ in nothing else can be the members of one batched product.
_PER_MEMBER: Any = {
    "alias": True,
    "hyperparameters": {
        "learning_rate",
        "schedule",
        "weight_decay",
        "l1",
        "l2",
        "epochs",
        "early_stopping",
        "tolerance",
    },
    "model": {"layers": {"__all__": {"dropout"}}},
}


class Dense(Family):
    trainer = "fitd_workers.trainers.dense:fit"

    def resolve(self, spec: JobSpec, dataset: Dataset) -> tuple[JobSpec, list[Notice]]:
        model = self.resolve_layers(spec).filled("bias")
        all_relu = {layer.activation for layer in model.layers} == {"relu"}
        if model.blend and not (all_relu and model.output_activation == "identity"):
            raise refusal("model.blend", "it needs an mlp whose hidden layers are all relu, with no output activation.")
        if isinstance(model.init, UniformInit | NormalInit):
            model = model.changed(init=model.init.filled(*type(model.init).model_fields))
        spec = _unscaled_if_needed(self._resolve_solver(spec.changed(model=model)))
        if spec.hyperparameters.precision == "bfloat16" and spec.device != "cuda":
            message = "On a CPU, bfloat16 runs on the torch engine, which is usually slower than the float32 kernel."
            return spec, [warning("bfloat16_on_cpu", message)]
        return spec, []

    def resolve_layers(self, spec: JobSpec) -> ModelSpec:
        model = spec.model
        if "layers" in model.given:
            layers = model.layers
        elif isinstance(model.init, GivenInit):
            hidden = model.init.layers[:-1]
            layers = [HiddenLayer(units=max(1, len(one.weight)), activation=one.activation or "relu") for one in hidden]
        else:
            layers = _DEFAULT_LAYERS
        return model.changed(layers=[layer.filled("activation", "dropout") for layer in layers])

    def gradient_needs(self, spec: JobSpec) -> list[str]:
        """The options that rule out an exact fit."""
        return ["model.type"]

    def _resolve_solver(self, spec: JobSpec) -> JobSpec:
        options = spec.hyperparameters.filled("l1", "l2", loss=default_loss(spec))
        if options.loss == "nll":
            options = options.changed(loss="cross_entropy")
        needs = self.gradient_needs(spec.changed(hyperparameters=options))
        options = options.filled(solver="gradient" if needs else "exact")
        if needs and options.solver == "exact":
            kind = Inapplicable if needs[0].removeprefix("hyperparameters.") in GRADIENT_OPTIONS else InvalidInput
            raise refusal(needs[0], 'this needs gradient training, and hyperparameters.solver is "exact".', kind)
        return spec.changed(hyperparameters=options)

    def resolve_training(self, spec: JobSpec, dataset: Dataset) -> JobSpec:
        if spec.hyperparameters.precision == "auto":  # The float32 kernel is faster than torch in either.
            spec = spec.changed(hyperparameters=spec.hyperparameters.changed(precision="float32"))
        spec = resolve_optimizer(spec, dataset, self.widths(spec, dataset))
        if isinstance(spec.model.init, GivenInit):
            _check_given_weights(spec, spec.model.init, dataset, self.widths(spec, dataset))
        return spec

    def inherit(self, model: ModelSpec, parent: ModelSpec) -> ModelSpec:
        def shapes(of: ModelSpec) -> list[tuple[int, str]]:
            return [(layer.units, layer.activation) for layer in of.layers]

        model = inherited(model, parent, "model.", "type", "output_activation", "bias", "ensemble")
        if "layers" in model.given and shapes(model) != shapes(parent):
            raise refusal("model.layers", "a continued model keeps its units and activations; only dropout may change.")
        return model.filled(layers=parent.layers) if "layers" in parent.given else model

    def widths(self, spec: JobSpec, dataset: Dataset) -> list[int]:
        """Of the layers, from the inputs to the outputs."""
        classes = columns_of(dataset, spec.targets)[0].distinct or 0
        outputs = classes if self.head(spec) == "softmax" else len(spec.targets)
        return [input_width(spec, dataset), *(layer.units for layer in spec.model.layers), outputs]

    def cost(self, spec: JobSpec, dataset: Dataset) -> Cost:
        return gradient_cost(spec, dataset, self.widths(spec, dataset))

    def batch_key(self, spec: JobSpec) -> str:
        return spec.model_dump_json(exclude=_PER_MEMBER)


def default_loss(spec: JobSpec) -> Loss:
    return "mse" if spec.task == "regression" else "cross_entropy"


def _unscaled_if_needed(spec: JobSpec) -> JobSpec:
    """Given weights are meant for the numbers as they are, and an output activation for the target as it is."""
    preprocessing, given_weights = spec.preprocessing, isinstance(spec.model.init, GivenInit)
    if given_weights:
        if preprocessing.guided:
            raise refusal("preprocessing.guided", "it rescales the inputs, which would change what given weights mean.")
        preprocessing = preprocessing.filled(scale="none")
    if spec.task == "regression" and (given_weights or spec.model.output_activation != "identity"):
        preprocessing = preprocessing.filled(scale_target=False)
    return spec.changed(preprocessing=preprocessing)


def _check_given_weights(spec: JobSpec, init: GivenInit, dataset: Dataset, widths: list[int]) -> None:
    model, given, path = spec.model, init.layers, "model.init.layers"
    if len(given) != len(widths) - 1:
        raise refusal(path, f"the network has {len(widths) - 1} layers, its output included, not {len(given)}.")
    plain = spec.preprocessing.bins == 0 and spec.preprocessing.missing != "indicate"
    is_known = plain and all(encoding_of(one, spec).fixed_width for one in columns_of(dataset, spec.features))
    if given[0].weight and not is_known:  # The true number depends on the training rows; the worker checks it.
        widths = [len(given[0].weight[0]), *widths[1:]]
    activations = [*(layer.activation for layer in model.layers), model.output_activation]
    for index, (layer, (inputs, outputs)) in enumerate(zip(given, pairwise(widths), strict=True)):
        if len(layer.weight) != outputs or any(len(row) != inputs for row in layer.weight):
            raise refusal(f"{path}.{index}.weight", f"it must be {outputs} rows (outputs) of {inputs} (inputs).")
        if layer.bias is not None and len(layer.bias) != outputs:
            raise refusal(f"{path}.{index}.bias", f"it must hold {outputs} numbers, one for each output.")
        if not model.bias and any(layer.bias or []):
            raise refusal(f"{path}.{index}.bias", "model.bias is false, so the network has no biases.")
        if layer.activation not in (None, activations[index]):
            raise refusal(f"{path}.{index}.activation", f"this layer's activation is {activations[index]}.")
