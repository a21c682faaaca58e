"""Convolutional networks as a workload: their initial weights, and each step's shifted and flipped pictures."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fitd.columns import Array
from fitd.families.conv.architecture import Architecture, Tensors
from fitd.specs.network import Flip
from fitd_workers.trainers.gradient.workload import AUGMENTATION, WEIGHTS, Workload

FLIPPED_AXES: dict[Flip, tuple[int, ...]] = {"none": (), "horizontal": (2,), "vertical": (1,), "both": (1, 2)}
AUGMENTED_SHARE = 0.85  # of the steps. The last ones fit the weights and the batch norms to pictures as they come.


@dataclass(frozen=True)
class ConvWorkload(Workload):
    architecture: Architecture
    shift: int = 0
    flip: Flip = "none"

    @property
    def size(self) -> int:
        return self.architecture.size

    @property
    def work_per_row(self) -> int:
        return self.members * self.architecture.multiplications

    @property
    def numbers_per_row(self) -> int:
        """The layers' own values do not count, as the engine takes any number of rows in shards."""
        return max(math.prod(self.architecture.shape), self.members * self.architecture.outputs)

    def initial_parameters(self, start: list[Tensors] | None = None) -> Array:
        """float32 [members, size]: those of a continued model, or with weights as `torch.nn.Conv2d` draws them."""
        parameters = np.zeros((self.members, self.size), np.float32)
        for member, flat in enumerate(parameters):
            random = self.random(WEIGHTS, member)
            for name, tensor in self.architecture.tensors(flat).items():
                if start:
                    tensor[:] = start[member][name]
                elif name.endswith("weight"):
                    tensor[:] = random.uniform(-1, 1, tensor.shape) / math.sqrt(tensor[0].size)
                elif name.endswith("variance"):
                    tensor[:] = 1
        return parameters

    def augmented(self, rows: Array, *purpose: int) -> Array:
        """These training rows as stored, [rows, height, width, channels]. `purpose` starts with the step."""
        pictures = self.architecture.pictures(self.rows.x[rows])
        if purpose[0] >= AUGMENTED_SHARE * self.total_steps:
            return pictures
        random = self.random(AUGMENTATION, *purpose)
        for axis in FLIPPED_AXES[self.flip]:
            chosen = random.random(len(rows)) < 0.5
            pictures[chosen] = np.flip(pictures[chosen], axis)
        return shifted(pictures, self.shift, random)


def shifted(pictures: Array, most: int, random: np.random.Generator) -> Array:
    """Each by up to `most` pixels along both axes. Its edge is repeated to fill the gap."""
    if not most:
        return pictures
    padded = np.pad(pictures, [(0, 0), (most, most), (most, most), (0, 0)], "edge")
    windows = sliding_window_view(padded, pictures.shape[1:], axis=(1, 2, 3))
    down, across = random.integers(2 * most + 1, size=(2, len(pictures)))
    moved: Array = windows[np.arange(len(pictures)), down, across, 0]
    return moved
