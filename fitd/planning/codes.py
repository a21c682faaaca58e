"""Whether whole numbers are codes for classes, or counts and other amounts.

A value that occurs once is never evidence, so that one row more or less does not change the answer.
"""

import math
import re
from collections.abc import Iterable
from itertools import accumulate, pairwise

import numpy as np

from fitd.columns import Array
from fitd.data.parsing.names import is_id_name, words_of
from fitd.specs.dataset import Column

_MOST_SINGLES = 0.1  # the share of rows whose value no other row has
_ROWS_A_CODE = 10  # where there are too many values to list
_STRAY_SHARE = 0.005  # of the rarer of two classes
_CLEAR = 2.0  # a difference of the roots of two counts: nearly three standard deviations
_THIN_ENDS = {3: 0.05, 4: 0.12}  # by the number of values, as shares of the commonest; a quarter beyond
_FEW_ROWS = 5  # An end with no more is thin whatever its share.
_TELLING = 0.3  # the share of a feature's variance that lies between the target's values
# Balanced classes and a die's throws have the same histogram, so there the name decides.
_CODE_WORD = re.compile("code|class|category|type")
_COUNT_WORD = re.compile("count|cnt|qty|quantity")


def look_like_codes(column: Column, rows: int) -> bool:
    """By the profile alone."""
    words, present = words_of(column.name), rows - column.missing
    if not column.whole or (column.distinct or 0) < 3:
        return False
    is_named = is_id_name(column.name) or any(map(_CODE_WORD.fullmatch, words[-1:]))
    if column.values is None:
        # Some programs call any target a label, so that name counts only if the values fill their range evenly.
        low, high = float(column.min or 0), float(column.max or 0)
        is_even = high - low + 1 == column.distinct and abs((column.mean or 0) - (low + high) / 2) < (high - low) / 20
        return has_repeats(column, rows) and (is_named or (is_even and "label" in words))
    repeated = sorted((float(one.value), one.count) for one in column.values if one.count > 1)
    counts = sorted(count for _, count in repeated)
    if (
        len(counts) < 2
        or present - sum(counts) > max(1, _MOST_SINGLES * present)
        or any(map(_COUNT_WORD.fullmatch, words))
    ):
        return False
    if len(counts) == 2 and present - sum(counts) > 1:
        return counts[0] * _STRAY_SHARE >= present - sum(counts)
    return is_named or "label" in words or sum(counts[:-2]) <= _STRAY_SHARE * counts[-2] or not _thin_out(repeated)


def has_repeats(column: Column, rows: int) -> bool:
    """Whether it holds whole numbers that come often enough to be classes."""
    return column.whole and 2 < (column.distinct or 0) <= (rows - column.missing) / _ROWS_A_CODE


def _thin_out(histogram: list[tuple[float, int]]) -> bool:
    """Whether the counts rise to one peak and fall away gradually, as those of amounts do. Codes come in no order."""
    counts, step = [count for _, count in histogram], min(high - low for (low, _), (high, _) in pairwise(histogram))
    cells = [counts[0]]
    for (low, _), (high, count) in pairwise(histogram):
        cells += [0] * (high - low > step) + [count]
    if len(counts) > 4:  # Amounts may also pile up at 0 and at a cap.
        cells = cells[histogram[0][0] == 0 : -1]
    roots = list(map(math.sqrt, cells))
    peaks = zip(accumulate(roots, max), reversed(list(accumulate(reversed(roots), max))), strict=True)
    if any(min(around) - root > _CLEAR for around, root in zip(peaks, roots, strict=True)):
        return False
    peak = max(counts)
    thin = max(_THIN_ENDS.get(len(counts), 0.25) * peak, _FEW_ROWS)
    ends = [counts[:2], counts[:-3:-1], *([counts[-2:-4:-1]] if len(counts) > 4 else [])]
    return any(end <= thin and inner <= 0.7 * peak and peak**0.5 - end**0.5 > _CLEAR for end, inner in ends)


def order_means_nothing(target: Array, features: Iterable[Array]) -> bool:
    """Whether features tell the target's values apart, and neighbouring values are no more alike than others."""
    _, group, counts = np.unique(target, return_inverse=True, return_counts=True)
    repeats = counts > 1
    if (size := int(repeats.sum())) < 3:
        return False
    weights = 1 / np.add.outer(1 / counts[repeats], 1 / counts[repeats])  # of the difference of two means
    np.fill_diagonal(weights, 0)
    ratios = []
    for feature in features:
        means = np.bincount(group, feature) / counts
        noise = np.square(feature - means[group]).sum() / max(1, len(target) - len(counts))
        if noise < (1 - _TELLING) * feature.var():
            gaps = weights * np.square(np.subtract.outer(means[repeats], means[repeats])) - noise * (weights > 0)
            ratios.append(gaps.diagonal(1).sum() / weights.diagonal(1).sum() / (gaps.sum() / weights.sum()))
    # In a random order a ratio is 1 ± 1/√size. One feature that follows the order is enough to vouch for it.
    return bool(ratios and np.mean(ratios) > 0.6 + 0.8 / size and min(ratios) > 1 - 3.2 / math.sqrt(size))
