"""A vision model as one module, from a picture's bytes to the embedding that `fitd.encoding.picture` expects."""

import inspect
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.overrides import TorchFunctionMode

from fitd.encoding.picture.features import LEAST_SEEN, MOST_SEEN
from fitd_workers.pretrained.convert import Built, load_model

_IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}


class _ResizingByProducts(TorchFunctionMode):
    """A transformer fits its table of positions to each picture. Two matrix products do that ten times as fast as
    ONNX Runtime's `Resize`, which would take a sixth of the whole network's time."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        options = kwargs or {}
        if func is not torch.nn.functional.interpolate or options.get("size") is None:
            return func(*args, **options)
        down, across = (
            func(torch.eye(old, device=args[0].device)[None, None], **options | {"size": (new, old)})
            for old, new in zip(args[0].shape[2:], options["size"], strict=True)
        )
        return down @ args[0] @ across.mT


class _Pooled(torch.nn.Module):
    mean: torch.Tensor
    deviation: torch.Tensor

    def __init__(self, model: Any, mean: list[float], deviation: list[float]) -> None:
        super().__init__()
        self.model, self.patch = model, getattr(model.config, "patch_size", 1)
        can_adapt = "interpolate_pos_encoding" in inspect.signature(model.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if can_adapt else {}  # to a size that it was not made for
        self.register_buffer("mean", 255 * torch.tensor(mean))
        self.register_buffer("deviation", 255 * torch.tensor(deviation))

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        pixels = ((pictures.float() - self.mean) / self.deviation).permute(0, 3, 1, 2)
        with _ResizingByProducts():
            states = self.model(pixel_values=pixels, **self.options).last_hidden_state
        if states.ndim == 4:  # a convolutional network's [rows, width, down, across]
            maps, extra = states.permute(0, 2, 3, 1), 0
        else:
            grid = [side // self.patch for side in pixels.shape[2:]]
            extra = states.shape[1] - grid[0] * grid[1]  # any class token and registers, which come first
            maps = states[:, extra:].unflatten(1, grid)
        whole = states[:, 0] if extra else maps.mean((1, 2))
        # Extremes tell whether a part is there, such as a raised finger, where a mean would drown it in the ground.
        downs, acrosses = ((slice((side + 1) // 2), slice(side // 2, None)) for side in maps.shape[1:3])
        quarters = [maps[:, down, across] for down in downs for across in acrosses]
        return torch.cat([whole, *(one.amax((1, 2)) for one in quarters), *(one.amin((1, 2)) for one in quarters)], 1)


def build(folder: Path) -> Built:
    path, model = folder / "preprocessor_config.json", load_model(folder)
    settings = _IMAGENET | (json.loads(path.read_bytes()) if path.exists() else {})
    module = _Pooled(getattr(model, "vision_model", model), settings["image_mean"], settings["image_std"])
    example = Image.effect_mandelbrot((266, 196), (-2, -1.3, 0.6, 1.3), 30).convert("RGB")  # to check the graph on
    return Built(module, torch.tensor(np.asarray(example)[None]), dict.fromkeys((1, 2), (LEAST_SEEN, MOST_SEEN)))
