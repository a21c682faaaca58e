"""Gates show a network each feature as loudly as it matters. They are folded into its first layer after training."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from fitd.columns import Array
from fitd.encoding.encoder import Encoder
from fitd.encoding.features import Number, width
from fitd.families.dense.network import Layer, Network

_POWER, _FLOOR = 0.3, 1e-4  # An idle feature keeps 6% of the loudest one's size.
_BIN_SIZE = 0.3  # Quieter than the number itself, so that a smooth curve is learnt before a jagged one.


@dataclass(frozen=True)
class Gates:
    shift: Array  # [inputs]
    gain: Array

    @classmethod
    def fit(cls, encoder: Encoder, relevance: Mapping[int, float], means: Array) -> Self:
        """`relevance` is by position among the encodings; an array has none and is left as it is."""
        sizes = {index: (share + _FLOOR) ** _POWER for index, share in relevance.items()}
        # The features that matter come out near 1, whether they are few or many.
        typical = np.sqrt(sum(size**4 for size in sizes.values()) / (sum(size**2 for size in sizes.values()) or 1))
        shift, gain, start = np.zeros(encoder.width), np.ones(encoder.width), 0
        for index, encoding in enumerate(encoder.encodings):
            if index in sizes:
                gain[start : start + width(encoding)] = sizes[index] / typical
            if isinstance(encoding, Number):
                bins = slice(start + 1, start + 1 + encoding.bins)
                shift[bins], gain[bins] = means[bins], gain[bins] * _BIN_SIZE
            start += width(encoding)
        return cls(shift.astype(np.float32), gain.astype(np.float32))

    def apply(self, x: Array) -> Array:
        """In place."""
        x -= self.shift
        x *= self.gain
        return x

    def folded_into(self, network: Network) -> Network:
        """The network that gives, for plain inputs, what this one gives for gated ones."""
        first, *rest = network
        weight = first.weight * self.gain
        return [Layer(weight, first.bias - (weight * self.shift).sum(axis=1), first.activation), *rest]
