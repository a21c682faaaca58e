"""A model as a file that runs without fitd, one format a module."""

from importlib import import_module
from typing import Literal

from fitd.model.trained import TrainedModel

Format = Literal["onnx", "safetensors", "npz", "keras"]


def export(model: TrainedModel, format: Format) -> bytes:
    """A format's module, and with it its library, is loaded at its first use."""
    content: bytes = import_module(f"{__name__}.{format}").dump(model)
    return content
