"""A whole model as bytes: the stored blob and the `fitd` export.

An uncompressed zip of `model.json`, `weights.safetensors` and, for the three regressions, `coefficients.json`.
"""

import io
from zipfile import ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import numpy as np
from pydantic import BaseModel
from safetensors import SafetensorError, numpy

from fitd.errors import InvalidInput
from fitd.families.dense.network import Layer
from fitd.model import consistency
from fitd.model.description import FORMAT, Description
from fitd.model.trained import TrainedModel

# zipfile raises EOFError for a cut member and RuntimeError for an encrypted one; the rest come of parts that disagree.
_DAMAGE = (BadZipFile, EOFError, RuntimeError, SafetensorError, ValueError, LookupError, TypeError, ArithmeticError)
_MEMBERS = frozenset({"model.json", "weights.safetensors", "coefficients.json"})


class _Stamp(BaseModel):
    format: int


def dump(model: TrainedModel) -> bytes:
    tensors = {"calibration": model.calibration}
    for member, network in enumerate(model.networks):
        for depth, layer in enumerate(network):
            tensors[f"{member}.{depth}.weight"], tensors[f"{member}.{depth}.bias"] = layer.weight, layer.bias
    files = {  # The optional one is first, so that damage which hides the last ones cannot pass unseen.
        "coefficients.json": model.coefficients_json,
        "model.json": model.description.model_dump_json().encode(),
        "weights.safetensors": numpy.save({name: np.ascontiguousarray(array) for name, array in tensors.items()}),
    }
    buffer = io.BytesIO()
    with ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            if content is not None:
                archive.writestr(ZipInfo(name), content)
    return buffer.getvalue()


def load(data: bytes) -> TrainedModel:
    """A model that fitd stored. For a file from outside, use `load_foreign`."""
    with ZipFile(io.BytesIO(data)) as archive:
        if any(member.compress_type != ZIP_STORED for member in archive.infolist()):
            raise BadZipFile("it is compressed")
        text = archive.read("model.json")
        if (version := _Stamp.model_validate_json(text).format) > FORMAT:
            raise InvalidInput(
                f"The model has format {version} and this release reads up to {FORMAT}; upgrade fitd.",
                code="newer_format",
            )
        if not _MEMBERS.issuperset(archive.namelist()):
            raise BadZipFile("it holds other files")
        description = Description.model_validate_json(text)
        tensors = numpy.load(archive.read("weights.safetensors"))
        coefficients = archive.read("coefficients.json") if "coefficients.json" in archive.namelist() else None
    networks = [
        [
            Layer(tensors[f"{member}.{depth}.weight"], tensors[f"{member}.{depth}.bias"], activation)
            for depth, activation in enumerate(description.activations)
        ]
        for member in range(sum(name.endswith(".0.weight") for name in tensors))
    ]
    if len(tensors) != 1 + 2 * sum(map(len, networks)):
        raise ValueError("some weights belong to no layer")
    return TrainedModel(description, networks, tensors["calibration"], coefficients)


def load_foreign(data: bytes) -> TrainedModel:
    """An uploaded model, once it has shown that it can do all that a model is asked to."""
    try:
        model = load(data)
        consistency.check(model)
    except _DAMAGE as error:
        message = "The file is not a fitd model, or is damaged; export it again with format=fitd."
        raise InvalidInput(message, code="not_a_model") from error
    return model
