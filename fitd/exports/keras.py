"""A Keras 3 `.keras` file: a zip of the layers as JSON and their weights as HDF5."""

import io
import json
from collections.abc import Iterator
from typing import Any
from zipfile import ZipFile, ZipInfo

import h5py

from fitd.exports.sequential import sequential
from fitd.families.conv.network import ConvLayer
from fitd.families.dense.network import Network
from fitd.metrics.loss import Head
from fitd.model.trained import TrainedModel
from fitd.specs.network import LEAKY_SLOPE


def dump(model: TrainedModel) -> bytes:
    network, buffer = sequential(model), io.BytesIO()
    picture = network.about.get("picture")
    shape = [None, *(picture.values() if picture else [network.layers[0].weight.shape[1]])]
    layers = [
        _layer("InputLayer", "inputs", batch_shape=shape),
        *_layers(network.layers, model.description.target.head),
    ]
    config = _saved("keras", "Sequential", name="fitd", layers=layers) | {"build_config": {"input_shape": shape}}
    files = {
        "metadata.json": json.dumps({"keras_version": "3.0.0", "fitd": network.about}).encode(),
        "config.json": json.dumps(config).encode(),
        "model.weights.h5": _weights(network.layers),
    }
    with ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(ZipInfo(name), content)
    return buffer.getvalue()


def _saved(module: str, kind: str, **config: object) -> dict[str, Any]:
    return {"module": module, "class_name": kind, "config": config, "registered_name": None}


def _layer(kind: str, name: str, **config: object) -> dict[str, Any]:
    return _saved("keras.layers", kind, name=name, dtype="float32", **config)


def _layers(network: Network, head: Head) -> Iterator[dict[str, Any]]:
    for depth, layer in enumerate(network):
        activation = "linear" if layer.activation in ("identity", "leaky_relu") else layer.activation
        if isinstance(layer, ConvLayer):
            yield from _convolution(layer, depth, activation)
        else:
            yield _layer("Dense", f"dense_{depth}", units=len(layer.bias), activation=activation)
        if layer.activation == "leaky_relu":  # Keras's activation of that name has another slope.
            yield _layer("LeakyReLU", f"leaky_relu_{depth}", negative_slope=LEAKY_SLOPE)
    if isinstance(network[-1], ConvLayer):
        yield _layer("Flatten", "flatten")
    if head == "exp":
        yield _layer("Activation", "predictions", activation="exponential")
    elif head != "values":
        yield _layer("Activation", "probabilities", activation=head)


def _convolution(layer: ConvLayer, depth: int, activation: str) -> Iterator[dict[str, Any]]:
    layout = {"padding": "same" if layer.padding else "valid", "data_format": "channels_last"}
    filters, _, *kernel = layer.weight.shape
    yield _layer("Conv2D", f"conv2d_{depth}", filters=filters, kernel_size=kernel, activation=activation, **layout)
    if layer.pool:
        yield _layer("MaxPooling2D", f"max_pooling2d_{depth}", pool_size=[2, 2], **layout)


def _weights(network: Network) -> bytes:
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        for depth, layer in enumerate(network):
            # Keras finds a layer by its class and its turn among that class, whatever its name.
            kind, axes = ("conv2d", (2, 3, 1, 0)) if isinstance(layer, ConvLayer) else ("dense", (1, 0))
            group = file.create_group(f"layers/{kind}_{depth}/vars" if depth else f"layers/{kind}/vars")
            group["0"], group["1"] = layer.weight.transpose(axes), layer.bias
    return buffer.getvalue()
