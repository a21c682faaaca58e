"""A Keras 3 `.keras` file: a zip of the layers as JSON and their weights as HDF5."""

import io
import json
from collections.abc import Iterator
from typing import Any
from zipfile import ZipFile, ZipInfo

import h5py

from fitd.exports.sequential import sequential
from fitd.families.dense.network import Network
from fitd.metrics.loss import Head
from fitd.model.trained import TrainedModel
from fitd.specs.network import LEAKY_SLOPE


def dump(model: TrainedModel) -> bytes:
    network, buffer = sequential(model), io.BytesIO()
    shape = [None, network.layers[0].weight.shape[1]]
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
        yield _layer("Dense", f"dense_{depth}", units=len(layer.bias), activation=activation)
        if layer.activation == "leaky_relu":  # Keras's activation of that name has another slope.
            yield _layer("LeakyReLU", f"leaky_relu_{depth}", negative_slope=LEAKY_SLOPE)
    if head == "exp":
        yield _layer("Activation", "predictions", activation="exponential")
    elif head != "values":
        yield _layer("Activation", "probabilities", activation=head)


def _weights(network: Network) -> bytes:
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        for depth, layer in enumerate(network):
            # Keras finds a layer by its class and its turn among that class, whatever its name.
            group = file.create_group(f"layers/dense_{depth}/vars" if depth else "layers/dense/vars")
            group["0"], group["1"] = layer.weight.T, layer.bias
    return buffer.getvalue()
