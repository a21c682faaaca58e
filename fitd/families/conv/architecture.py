"""The shape of a convolutional network, from which its tensors and its cost follow."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from fitd.columns import Array
from fitd.specs.network import Convolution

KERNEL = 3
EPSILON = 1e-5  # added to a batch norm's variance
MAX_NUMBERS = 2**22  # of one picture, and of each layer's outputs for it

Tensors = dict[str, Array]  # of one network, by name


@dataclass(frozen=True)
class Architecture:
    """Each layer is a convolution, a max pool if it has one, a batch norm with a bias but no gain, and a ReLU.

    One linear layer, the head, reads the last one's whole map.
    """

    shape: Sequence[int]  # of the picture as its column holds it
    layers: Sequence[Convolution]
    outputs: int

    @property
    def channels_first(self) -> bool:
        """Of three axes, the shorter of the outer two holds the channels."""
        return len(self.shape) == 3 and self.shape[0] < self.shape[2]

    @cached_property
    def maps(self) -> list[tuple[int, int, int]]:
        """The height, width and channels of the picture, and then of each layer's outputs."""
        height, width, channels = (*self.shape[1:], self.shape[0]) if self.channels_first else (*self.shape, 1)[:3]
        maps = [(height, width, channels)]
        for layer in self.layers:
            if layer.pool:
                height, width = -(-height // 2), -(-width // 2)
            maps.append((height, width, layer.channels))
        return maps

    @cached_property
    def learned(self) -> dict[str, tuple[int, ...]]:
        """The shapes of the tensors that have a gradient. A weight is [outputs, height, width, inputs]."""
        shapes: dict[str, tuple[int, ...]] = {}
        for depth, layer in enumerate(self.layers):
            shapes[f"{depth}.weight"] = layer.channels, KERNEL, KERNEL, self.maps[depth][2]
            shapes[f"{depth}.bias"] = (layer.channels,)
        return shapes | {"head.weight": (self.outputs, *self.maps[-1]), "head.bias": (self.outputs,)}

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of all its tensors: the learned ones, and then the statistics of the batch norms."""
        return self.learned | {
            f"{depth}.{name}": (layer.channels,)
            for depth, layer in enumerate(self.layers)
            for name in ("mean", "variance")
        }

    @cached_property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes.values()))

    @cached_property
    def activations(self) -> list[int]:
        """How many numbers the picture has, and each convolution gives for it."""
        pairs = zip(self.maps, self.layers, strict=False)
        return [math.prod(self.shape), *(height * width * layer.channels for (height, width, _), layer in pairs)]

    @cached_property
    def multiplications(self) -> int:
        """For one picture."""
        pairs = zip(self.activations[1:], self.maps, strict=False)
        return sum(made * KERNEL**2 * taken for made, (*_, taken) in pairs) + math.prod(self.learned["head.weight"])

    def pictures(self, x: Array) -> Array:
        """Encoded rows as [rows, height, width, channels]."""
        if self.channels_first:
            return x.reshape(len(x), *self.shape).transpose(0, 2, 3, 1)
        return x.reshape(len(x), *self.maps[0])

    def tensors(self, flat: Array) -> Tensors:
        """Views of one network's `size` numbers."""
        tensors, at = {}, 0
        for name, shape in self.shapes.items():
            tensors[name] = flat[at : (at := at + math.prod(shape))].reshape(shape)
        return tensors
