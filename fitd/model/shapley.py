"""Shapley values of any function of encoded rows. A feature that is left out takes its inputs from a background row.

Few features are enumerated. Otherwise each background row walks to the explained row one feature at a time, in an order
of its own and then in the reverse order. The two together are exact for effects of up to two features, so only
interactions of three or more leave an error, and that averages out over the background rows.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from fitd.columns import Array
from fitd.model.mixing import Mixer

_MOST_ENUMERATED = 2_048  # evaluations of the function for one row
_SAMPLED = 1_280  # about as many, unless a single pair of walks for each background row needs more
_CHEAP_WALKS = 24  # times as many, for a sum behind a link


class Link(NamedTuple):
    """A scale on which the features' effects roughly add up, and the way back from it."""

    forward: Callable[[Array], Array]
    inverse: Callable[[Array], Array]


LOGIT = Link(lambda p: logit(p.clip(1e-12, 1 - 1e-12)), expit)
LOG = Link(lambda amount: np.log(np.maximum(amount, 1e-300)), np.exp)


def evaluations(features: int, background_rows: int) -> int:
    """The most rows that the function is asked for, to explain one."""
    if _enumerates(features, background_rows):
        return int(2**features - 2) * background_rows
    return 2 * (features - 1) * background_rows * _rounds(features, background_rows)


def _enumerates(features: int, background_rows: int) -> bool:
    return bool(2**features * background_rows <= _MOST_ENUMERATED)


def _rounds(features: int, background_rows: int) -> int:
    return max(1, _SAMPLED // (2 * (features - 1) * background_rows))


class _Walks:
    def __init__(self, features: int, background_rows: int, rounds: int) -> None:
        orders = np.random.default_rng(rounds).random((rounds * background_rows, features)).argsort(axis=1)
        self.orders = np.concatenate([orders, orders[:, ::-1]])  # [walks, places]: the feature that changes there
        self.places = self.orders.argsort(axis=1)  # [walks, features]
        self.owners = np.arange(len(self.orders)) % background_rows
        self._walk = np.arange(len(self.orders))[:, None]

    def steps(self, start: Array, visited: Array) -> Array:
        """[walks, features], from the values at each background row and after each step, [walks, places]."""
        steps: Array = np.diff(visited, prepend=start[self.owners, None])[self._walk, self.places]
        return steps

    def of_sum(self, link: Link, start: Array, terms: Array) -> Array:
        """The estimate for a function that adds each background row's own `terms` to its `start`, behind the link."""
        sums = start[self.owners, None] + terms[self.owners[:, None], self.orders].cumsum(axis=1)
        values: Array = self.steps(link.inverse(start), link.inverse(sums)).mean(axis=0)
        return values


class Shapley:
    def __init__(self, mixer: Mixer, step: int, link: Link | None = None) -> None:
        """`mixer` is asked for up to `step` rows at once."""
        self._mixer, self._step, self._link = mixer, step, link
        self._at_background = mixer.function(mixer.background)
        self.base: Array = self._at_background.mean(axis=0)
        features, rows = len(mixer.spans), len(mixer.background)
        self._is_exact = _enumerates(features, rows)
        if self._is_exact:
            self._subsets = (np.arange(2**features)[:, None] >> np.arange(features) & 1).astype(bool)
            others = self._subsets.sum(axis=1, keepdims=True) - self._subsets
            shares = np.array([1 / (features * math.comb(features - 1, size)) for size in range(features)])
            self._weights = np.where(self._subsets, shares[others], -shares[others]).T
        else:
            rounds = _rounds(features, rows)
            self._walks = _Walks(features, rows, rounds)
            self._cheap_walks = _Walks(features, rows, _CHEAP_WALKS * rounds if link else 0)

    def values(self, x: Array, at_x: Array, outputs: list[int]) -> Array:
        """[features, those outputs] for one row, where the function gives `at_x`. They add up to `at_x - base`."""
        return (self._enumerated if self._is_exact else self._sampled)(x, at_x[outputs], outputs)

    def _enumerated(self, x: Array, at_x: Array, outputs: list[int]) -> Array:
        rows, partial, base = len(self._at_background), self._subsets[1:-1], self.base[outputs]
        subsets, owners = np.divmod(np.arange(len(partial) * rows), rows)
        mixed = self._mixed(x, owners, lambda part: partial[subsets[part]], outputs)
        means = mixed.reshape(len(partial), rows, len(outputs)).mean(axis=1)
        values: Array = self._weights @ (np.vstack([base, means, at_x]) - base)
        return values

    def _sampled(self, x: Array, at_x: Array, outputs: list[int]) -> Array:
        walks, starts = self._walks, self._at_background[:, outputs]
        # A step that sets a feature to the value that it already has needs no evaluation, nor does a walk's last.
        moves = self._mixer.differences(x)[walks.owners[:, None], walks.orders]
        made = moves.cumsum(axis=1)
        walk, place = (needed := moves & (made < made[:, -1:])).nonzero()
        mixed = self._mixed(x, walks.owners[walk], lambda part: walks.places[walk[part]] <= place[part, None], outputs)
        latest = np.vstack([at_x, mixed])[needed.cumsum().reshape(needed.shape)]  # [walks, places, outputs]
        visited = np.where((made == made[:, -1:])[..., None], at_x, latest)
        visited = np.where((made == 0)[..., None], starts[walks.owners, None], visited)
        return np.column_stack([self._estimate(starts[:, at], visited[..., at]) for at in range(len(outputs))])

    def _estimate(self, start: Array, visited: Array) -> Array:
        """A link makes all features interact. That part of the error shows in a plain sum too, and is taken out."""
        walks, link = self._walks, self._link
        values: Array = walks.steps(start, visited).mean(axis=0)
        if link is not None:
            start = link.forward(start)
            terms = walks.steps(start, link.forward(visited)).reshape(-1, len(start), len(values)).mean(axis=0)
            values += self._cheap_walks.of_sum(link, start, terms) - walks.of_sum(link, start, terms)
        return values

    def _mixed(self, x: Array, owners: Array, present: Callable[[Array], Array], outputs: list[int]) -> Array:
        """The outputs for these background rows once they take from `x` the features that `present` marks."""
        found, mixed = np.empty((len(owners), len(outputs))), self._mixer.towards(x)
        order = owners.argsort(kind="stable")
        for start in range(0, len(order), self._step):
            part = order[start : start + self._step]
            found[part] = mixed(owners[part], present(part))[:, outputs]
        return found
