"""A model as one float32 network on unscaled inputs: what safetensors, npz and Keras files hold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from fitd.columns import Array
from fitd.encoding.base import Input
from fitd.encoding.target import RegressionTarget
from fitd.errors import InvalidInput, quoted
from fitd.exports.outputs import about_outputs
from fitd.families.conv.network import ConvLayer, ConvNetworks
from fitd.families.dense.network import Layer, Network, forward
from fitd.model.trained import TrainedModel
from fitd.specs.network import Activation

TOLERANCE = 1e-3  # of a logit or a logarithm, or of the target's spread
_FAR_TOLERANCE = 1e-5  # of an output's distance from the typical one
_PROBE_ROWS = 128
_TOO_FEW_DIGITS = "In float32 and on unscaled numbers, this model would lose too many digits"


@dataclass(frozen=True)
class Sequential:
    layers: Network
    about: dict[str, Any]  # travels with the file, as JSON

    def state_dict(self) -> dict[str, Array]:
        """As `torch.nn.Sequential` names them, with an activation after each layer, and a pool after a convolution."""
        modules = 3 if isinstance(self.layers[0], ConvLayer) else 2
        return {
            f"{modules * depth}.{name}": array
            for depth, layer in enumerate(self.layers)
            for name, array in (("weight", layer.weight), ("bias", layer.bias))
        }


@np.errstate(all="ignore")
def sequential(model: TrainedModel) -> Sequential:
    predictor = model.predictor
    networks: Sequence[Sequence[Layer]] = (
        predictor.layers() if isinstance(predictor, ConvNetworks) else predictor.as_networks() or []
    )
    if obstacle := _obstacle(model, networks):
        _refuse(f"This format holds one plain network, and this model {obstacle}")
    if isinstance(predictor, ConvNetworks):
        return _convolutional(model, predictor)
    inputs, target = model.encoder.inputs(), model.description.target
    precise = _folded(networks[0], inputs, target.outputs())
    if isinstance(target, RegressionTarget) and target.non_negative:
        if precise[-1].activation != "identity":
            _refuse("This format holds one activation a layer, and this model's last one has two")
        precise[-1] = replace(precise[-1], activation="relu")
    rounded = [_as(np.float32, layer) for layer in precise]
    _check_accuracy(model, precise, rounded)
    about = {
        "inputs": [one.name for one in inputs],
        "fill": [value for encoding in model.description.encodings for value in encoding.missing_inputs()],
        "activations": [layer.activation for layer in rounded],
        "head": target.head,
    }
    return Sequential(rounded, about | about_outputs(model))


def _convolutional(model: TrainedModel, predictor: ConvNetworks) -> Sequential:
    """A layer of its own scales the pixels, as the zeros that pad the next one stand for scaled ones."""
    (picture,), target = model.description.encodings, model.description.target
    if picture.byte_scaling is None:
        _refuse("This format scales all pixels alike, and this model has a scale for each")
    (centre, factor), (height, width, channels) = picture.byte_scaling, predictor.architecture.maps[0]
    if np.spacing(np.float32(abs(centre))) * factor > _FAR_TOLERANCE:
        _refuse(_TOO_FEW_DIGITS)
    first = ConvLayer(factor * np.eye(channels)[..., None, None], np.full(channels, -centre * factor), "identity")
    (*hidden, head), (mean, scale) = predictor.layers()[0], _scaling(target.outputs())
    activation: Activation = "relu" if isinstance(target, RegressionTarget) and target.non_negative else "identity"
    layers = [first, *hidden, ConvLayer(head.weight * scale[:, None, None, None], head.bias * scale + mean, activation)]
    about = {
        "picture": {"height": height, "width": width, "channels": channels},
        "activations": [layer.activation for layer in layers],
        "paddings": [layer.padding for layer in layers],
        "pools": [layer.pool for layer in layers],
        "head": target.head,
    }
    return Sequential([_as(np.float32, layer) for layer in layers], about | about_outputs(model))


def _refuse(cause: str) -> NoReturn:
    raise InvalidInput(f"{cause}; export it with format=onnx.", code="not_exportable", loc=["format"])


def _obstacle(model: TrainedModel, networks: Sequence[Sequence[Layer]]) -> str | None:
    description = model.description
    if len(networks) != 1:
        return f"averages {len(networks)} of them" if networks else "is not made of dense layers"
    if description.clip is not None:
        return "clips its inputs"
    if description.exposure is not None:
        return f"multiplies its output by {quoted(description.exposure.name)}"
    if isinstance(description.target, RegressionTarget) and description.target.transform != "none":
        return "learnt the logarithm of its target"
    return next(filter(None, (one.nonlinearity for one in description.encodings)), None)


def _as(dtype: type[np.floating], layer: Layer) -> Layer:
    return replace(layer, weight=np.ascontiguousarray(layer.weight, dtype), bias=layer.bias.astype(dtype))


def _scaling(of: list[Input]) -> tuple[Array, Array]:
    return np.array([one.centre for one in of]), np.array([one.scale for one in of])


def _folded(network: Sequence[Layer], inputs: list[Input], outputs: list[Input]) -> Network:
    """In float64, with the inputs' scaling in the first layer and the targets' in the last."""
    layers = [_as(np.float64, layer) for layer in network]
    first, (centre, scale) = layers[0], _scaling(inputs)
    weight = first.weight / scale
    layers[0] = Layer(weight, first.bias - weight @ centre, first.activation)
    last, (centre, scale) = layers[-1], _scaling(outputs)
    if last.activation == "identity":
        layers[-1] = Layer(last.weight * scale[:, None], last.bias * scale + centre, "identity")
    elif centre.any() or (scale != 1).any():
        layers.append(Layer(np.diag(scale), centre, "identity"))
    return layers


def _check_accuracy(model: TrainedModel, precise: Network, rounded: Network) -> None:
    """float32 keeps 7 digits, too few for a number such as a timestamp, whose first ones never change."""
    random, reach = np.random.default_rng(0), np.geomspace(1e-3, 1, _PROBE_ROWS)[:, None]
    x = np.hstack([one.sample_inputs(random, reach) for one in model.description.encodings], dtype=np.float64)
    target = model.description.target
    wanted, got = forward(precise, x), forward(rounded, x.astype(np.float32))
    typical, unit = np.median(wanted, axis=0), np.ones(1)
    if isinstance(target, RegressionTarget) and target.head == "values":
        spread = np.ptp(wanted, axis=0)
        seen = np.where(spread > 0, spread, np.abs(typical))
        unit = np.where(np.equal(target.scale, 1), seen, target.scale)  # An unscaled target's spread is not stored.
    if not (np.abs(got - wanted) <= TOLERANCE * unit + _FAR_TOLERANCE * np.abs(wanted - typical)).all():
        _refuse(_TOO_FEW_DIGITS)
