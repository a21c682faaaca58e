"""A vision model as one module, from a square of bytes to the embedding that `fitd.encoding.picture` expects."""

import inspect
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from fitd.encoding.picture.features import SIDE
from fitd_workers.pretrained.convert import Built, load_model

_IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}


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
        states = self.model(pixel_values=pixels, **self.options).last_hidden_state
        if states.ndim == 4:  # a convolutional network's [rows, width, side, side]
            side, states = states.shape[-1], states.flatten(2).transpose(1, 2)
        else:
            side = SIDE // self.patch
        patches = states[:, -(side**2) :]  # after any class token and registers
        whole = states[:, :1] if states.shape[1] > side**2 else patches.mean(1, keepdim=True)
        # Extremes tell whether a part is there, such as a raised finger, where a mean would drown it in the ground.
        maps, halves = patches.unflatten(1, (side, side)), (slice((side + 1) // 2), slice(side // 2, None))
        quarters = torch.stack([maps[:, down, across].flatten(1, 2) for down in halves for across in halves], dim=1)
        return torch.cat([whole, quarters.amax(2), quarters.amin(2)], dim=1).flatten(1)


def build(folder: Path) -> Built:
    path, model = folder / "preprocessor_config.json", load_model(folder)
    settings = _IMAGENET | (json.loads(path.read_bytes()) if path.exists() else {})
    module = _Pooled(getattr(model, "vision_model", model), settings["image_mean"], settings["image_std"])
    example = Image.effect_mandelbrot((SIDE, SIDE), (-2, -1.3, 0.6, 1.3), 30).convert("RGB")  # to check the graph on
    return Built(module, torch.tensor(np.asarray(example)[None]))
