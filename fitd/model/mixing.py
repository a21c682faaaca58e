"""A function's outputs for background rows that take some of their features from another row."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, pairwise

import numpy as np

from fitd.columns import Array
from fitd.families.base import Outputs, Predictor
from fitd.families.dense.network import ACTIVATIONS, Network, forward

_WORTH_A_SHORTCUT = 20_000  # multiplications that it saves for each row; fewer do not repay its NumPy calls
_MOST_TERMS = 2**22  # numbers that it holds meanwhile

Mixed = Callable[[Array, Array], Array]
"""Takes ascending positions in the background, and [those, features] to mark what each takes from the other row."""


class Mixer:
    def __init__(self, function: Callable[[Array], Array], background: Array, widths: Sequence[int]) -> None:
        """`function` takes encoded rows to [rows, outputs]. `widths` count each feature's inputs."""
        self.function, self.background = function, background
        self.spans = [slice(*pair) for pair in pairwise(accumulate(widths, initial=0))]
        self._widths = np.array(widths)

    def towards(self, x: Array) -> Mixed:
        return lambda owners, present: self.function(self._rows(x, owners, present))

    def differences(self, x: Array) -> Array:
        """[background rows, features]: where taking a feature from `x` changes anything."""
        found: Array = np.logical_or.reduceat(self.background != x, [span.start for span in self.spans], axis=1)
        return found

    def _rows(self, x: Array, owners: Array, present: Array) -> Array:
        rows: Array = self.background[owners]
        np.copyto(rows, x, where=present.repeat(self._widths, axis=1))
        return rows


class PredictorMixer(Mixer):
    """A network's first layer is a sum over the features, so each one's part is computed once for all the rows."""

    def __init__(
        self, predictor: Predictor, decode: Callable[[Outputs], Array], background: Array, widths: Sequence[int]
    ) -> None:
        super().__init__(lambda x: decode(predictor.outputs(x)), background, widths)
        self._decode, self._whole, self._networks = decode, [], []
        for part, share in predictor.pieces():
            networks = part.as_networks() or []
            units = sum(len(first.bias) for first, *_ in networks)
            saved, terms = units * (sum(widths) - len(widths)), units * len(widths) * len(background)
            if saved >= _WORTH_A_SHORTCUT and terms <= _MOST_TERMS:
                self._networks.append((_SplitNetworks(networks, background, self.spans), share))
            else:
                self._whole.append((part, share))

    def towards(self, x: Array) -> Mixed:
        if not self._networks:
            return super().towards(x)
        split = [(networks.towards(x), share) for networks, share in self._networks]

        def mixed(owners: Array, present: Array) -> Array:
            terms = [share * outputs(owners, present) for outputs, share in split]
            rows = self._rows(x, owners, present) if self._whole else x
            for part, share in self._whole:
                terms.append(share * np.array(part.outputs(rows.astype(part.dtype, copy=False)), np.float64))
            return self._decode(sum(terms[1:], terms[0]))

        return mixed


class _SplitNetworks:
    """Networks of one shape, with their first layers side by side."""

    def __init__(self, networks: list[Network], background: Array, spans: list[slice]) -> None:
        self._firsts, self._rests = [one[0] for one in networks], [one[1:] for one in networks]
        self._background, self._spans = background.astype(networks[0][0].weight.dtype, copy=False), spans
        self._sums = np.hstack([self._background @ first.weight.T + first.bias for first in self._firsts])

    def towards(self, x: Array) -> Mixed:
        """Its outputs are raw, [networks, rows, outputs]."""
        change = x.astype(self._background.dtype) - self._background
        terms = [change[:, span] @ first.weight[:, span].T for span in self._spans for first in self._firsts]
        return partial(self._outputs, np.hstack([self._sums, *terms]).reshape(len(change), 1 + len(self._spans), -1))

    def _outputs(self, terms: Array, owners: Array, present: Array) -> Array:
        """`terms`, [background rows, 1 + features, units], are the first layers' sums and what each feature adds."""
        taken = np.ones((len(owners), terms.shape[1]), terms.dtype)
        taken[:, 1:], sums = present, np.empty((len(owners), terms.shape[2]), terms.dtype)
        for own, (start, stop) in zip(terms, pairwise(owners.searchsorted(range(len(terms) + 1))), strict=True):
            np.matmul(taken[start:stop], own, out=sums[start:stop])
        hidden = np.split(ACTIVATIONS[self._firsts[0].activation](sums), len(self._firsts), axis=1)
        return np.array(list(map(forward, self._rests, hidden)), np.float64)
