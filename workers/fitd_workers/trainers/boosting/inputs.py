"""What trees split on: the encoder's inputs but for its bins, and sums and ratios of those that matter most."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from fitd.columns import Array
from fitd.encoding.encoder import Encoder
from fitd.encoding.number import Number
from fitd.families.trees.forest import TERMS, Generated
from fitd_workers.training.small_trees import small_trees

_PARENTS = 8  # the most important numbers, which are combined
_SAMPLE_CELLS, _LEAST_ROWS, _MOST_ROWS = 200_000, 300, 4_000
_ROUNDS = 30
_LEAST_GAIN = 0.04  # as a share of all inputs' gain

Sum = tuple[tuple[int, int], ...]  # columns of `TreeInputs.x`, each with its sign
Formula = tuple[Sum, Sum]  # a numerator and a divisor, which may be empty


@dataclass(frozen=True)
class TreeInputs:
    x: Array  # float32 [rows, inputs]
    positions: Array  # of those inputs for the predictor: the encoder's, and after its width the generated ones
    width: int  # the encoder's
    generated: Generated
    monotone: list[int]

    @classmethod
    def of(
        cls, x: Array, positions: Array, encoder: Encoder, generated: Generated, monotone: Mapping[str, int]
    ) -> "TreeInputs":
        """`x` holds the encoder's inputs at `positions`."""
        signs = {encoder.spans[name].start: sign for name, sign in monotone.items()}
        if len(generated):
            local = Generated(positions.searchsorted(generated.terms), generated.weights, generated.offsets)
            x = np.hstack([x, np.nan_to_num(local.values(x))])
        positions = np.append(positions, encoder.width + np.arange(len(generated)))
        return cls(x, positions, encoder.width, generated, [signs.get(at, 0) for at in positions.tolist()])


def unbinned(encoder: Encoder) -> Array:
    return np.flatnonzero([not one.is_bin for one in encoder.inputs()])


def generate(
    x: Array,
    positions: Array,
    encoder: Encoder,
    targets: Array,
    most: int,
    barred: Mapping[str, int],
    poll: Callable[[], None],
) -> Generated:
    """Up to `most` inputs that small trees prefer to their parts. `x` and `targets` are the training rows'.

    A tree needs many steps to follow a total or a rate, and each is a chance to fit noise.
    """
    numbers = {
        int(positions.searchsorted(encoder.spans[name].start)): one
        for name, one in encoder.features.items()
        if type(one) is Number and name not in barred and one.high - one.low > 1e-6 * abs(one.centre)
    }
    if not most or len(x) < _LEAST_ROWS or len(numbers) < 2:
        return Generated.none()
    step = -(-len(x) // max(_LEAST_ROWS, min(_MOST_ROWS, _SAMPLE_CELLS // x.shape[1])))
    x, targets = x[::step], targets[::step]
    numbers = {at: one for at, one in numbers.items() if len(np.unique(x[:, at])) > 4}

    def built(formulas: Sequence[Formula]) -> Generated:
        """On the numbers as they were before scaling, in which a sum or a ratio has a meaning."""
        terms, weights = np.zeros((len(formulas), 2, TERMS), np.int32), np.zeros((len(formulas), 2, TERMS))
        offsets = np.zeros((len(formulas), 2))
        for index, formula in enumerate(formulas):
            for side, parts in enumerate(formula):
                unit = max((numbers[at].scale for at, _ in parts), default=1.0)  # keeps them within float32
                offsets[index, side] = sum(sign * numbers[at].centre for at, sign in parts) / unit if parts else 1
                for term, (at, sign) in enumerate(parts):
                    terms[index, side, term], weights[index, side, term] = at, sign * numbers[at].scale / unit
        return Generated(terms, weights.astype(np.float32), offsets.astype(np.float32))

    def gains(formulas: Sequence[Formula]) -> Array:
        """The share of each input, and then of each formula."""
        inputs = np.hstack([x, np.nan_to_num(built(formulas).values(x))])
        total = np.zeros(inputs.shape[1])
        for target in targets.T:
            poll()
            trees = small_trees(
                inputs, target, max(4, _ROUNDS // targets.shape[1]), max_bin=63, max_depth=4, num_leaves=10
            )
            total += np.bincount(trees.inputs, trees.gains, len(total))
        return total / (total.sum() or 1)

    def best(formulas: list[Formula]) -> list[Formula]:
        shares = gains(formulas)[x.shape[1] :]
        return [formulas[at] for at in np.argsort(-shares, kind="stable")[:most] if shares[at] > _LEAST_GAIN]

    alone = gains([])
    parents = sorted(numbers, key=lambda at: -alone[at])[:_PARENTS]

    def is_alike(one: int, other: int) -> bool:
        """Else one of them would be all of their sum."""
        return 0.05 < numbers[one].scale / numbers[other].scale < 20

    formulas: list[Formula] = []
    for one, other in combinations(parents, 2):
        formulas += [(((one, 1), (other, sign)), ()) for sign in (1, -1) if is_alike(one, other)]
        above, below = (one, other) if numbers[other].low > 0 else (other, one)
        formulas += [(((above, 1),), ((below, 1),))] * (numbers[below].low > 0)
    kept = best(formulas) if formulas else []
    for length in range(2, TERMS):  # The best sum may lack a term.
        if (total := next((sum_ for sum_, divisor in kept[:2] if not divisor and len(sum_) == length), None)) is None:
            break
        spare = [at for at in parents if at not in dict(total) and is_alike(at, total[0][0])]
        kept = best(kept + [((*total, (at, sign)), ()) for at in spare for sign in (1, -1)])
    found = built(kept)
    return Generated(positions[found.terms].astype(np.int32), found.weights, found.offsets)
