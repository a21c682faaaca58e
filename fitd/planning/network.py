"""The network's shape, and how columns become its inputs."""

from itertools import pairwise

from fitd.families.sizes import columns_of, is_categorical, layer_widths
from fitd.specs.dataset import Dataset
from fitd.specs.job import JobSpec
from fitd.specs.network import GivenInit, HiddenLayer, ModelSpec, NormalInit, UniformInit
from fitd.specs.refusals import refusal, refuse_given

DEFAULT_LAYERS = [HiddenLayer(units=128), HiddenLayer(units=128)]


def resolve_network(spec: JobSpec) -> JobSpec:
    model = spec.model
    if model.type == "auto":
        regression = "linear_regression" if spec.task == "regression" else "logistic_regression"
        model = model.changed(type=regression if spec.hyperparameters.solver == "exact" else "mlp")
    if model.type == "logistic_regression" and spec.positive_class is None:
        model = model.changed(type="softmax_regression")
    if model.type == "mlp":
        layers = model.layers if "layers" in model.given else _implied_layers(model)
        model = model.changed(layers=[layer.filled("activation", "dropout") for layer in layers])
    else:
        refuse_given(model, "model.", ["layers"], f'{model.type} has no hidden layers; use model.type "mlp".')
    all_relu = {layer.activation for layer in model.layers} == {"relu"}
    if model.blend and not (all_relu and model.output_activation == "identity"):
        raise refusal("model.blend", "it needs an mlp whose hidden layers are all relu, with no output activation.")
    if isinstance(model.init, UniformInit | NormalInit):
        model = model.changed(init=model.init.filled(*type(model.init).model_fields))
    return spec.changed(model=model.filled("bias"))


def _implied_layers(model: ModelSpec) -> list[HiddenLayer]:
    if not isinstance(model.init, GivenInit):
        return DEFAULT_LAYERS
    return [
        HiddenLayer(units=max(1, len(layer.weight)), activation=layer.activation or "relu")
        for layer in model.init.layers[:-1]
    ]


def resolve_preprocessing(spec: JobSpec, dataset: Dataset) -> JobSpec:
    # Given weights are meant for the numbers as they are, and an output activation for the target as it is.
    given_weights = isinstance(spec.model.init, GivenInit)
    if given_weights and spec.preprocessing.guided:
        raise refusal("preprocessing.guided", "it rescales the inputs, which would change what given weights mean.")
    preprocessing = spec.preprocessing.filled("bins", "missing", scale="none" if given_weights else "auto")
    if any(is_categorical(column, spec) for column in columns_of(dataset, spec.features)):
        preprocessing = preprocessing.filled("max_categories")
    if spec.task == "regression":
        raw_target = given_weights or spec.model.output_activation != "identity"
        preprocessing = preprocessing.filled("target_transform", scale_target=not raw_target)
    return spec.changed(preprocessing=preprocessing)


def check_given_weights(spec: JobSpec, dataset: Dataset) -> None:
    model, path = spec.model, "model.init.layers"
    if not isinstance(model.init, GivenInit):
        return
    widths, given = layer_widths(spec, dataset), model.init.layers
    if len(given) != len(widths) - 1:
        raise refusal(path, f"the network has {len(widths) - 1} layers, its output included, not {len(given)}.")
    plain = spec.preprocessing.bins == 0 and spec.preprocessing.missing != "indicate"
    features = columns_of(dataset, spec.features)
    if given[0].weight and (not plain or any(one.type == "datetime" or is_categorical(one, spec) for one in features)):
        widths[0] = len(given[0].weight[0])  # The true number depends on the training rows; the worker checks it.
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
