"""Finds codes for no data, such as -9999: values that look chosen and recur, far beyond where all the others end."""

import math
import re

import numpy as np

from fitd.columns import Array

_FEWEST_ROWS = 3  # Fewer are outliers.
_MOST_CODES = 3  # on one side, such as 97, 98 and 99
_FAR = 4  # times as far from zero as any other value
_FAR_IF_PLAUSIBLE = 20  # for what may well be an amount: 5,555, or 999 among prices such as 49 and 199
_FAR_IF_FEW = 100  # beside a few values that are no scale, such as the prices of three plans
_MANY_VALUES = 10
_FILL_VALUES = 1e20  # Scientific formats fill gaps with numbers from this size up.


def no_data_codes(values: Array, low: float, high: float) -> list[float]:
    """`values` run from `low` to `high`, without NaN. Zero is never a code, nor is a cap that values run up to."""
    below = _recurring(values, low) if low < 0 else []
    above = _recurring(values, high) if max(low, 0) < high / _FAR else []
    if not below and not above:
        return []
    distinct = np.unique(values)
    for codes in filter(None, (below + above, below, above)):
        others = distinct[~np.isin(distinct, codes)]
        if len(others) > 1 and all(_is_far(code, others) or _has_wrong_sign(code, others, values) for code in codes):
            rest = values[~np.isin(values, codes)]
            return sorted(codes + no_data_codes(rest, float(others[0]), float(others[-1])))  # -99 behind -9999
    return []


def _recurring(values: Array, extreme: float) -> list[float]:
    """The values about as far out as the extreme one, if they are few, recur and look chosen."""
    if not _looks_chosen(extreme):
        return []
    is_out = np.less if extreme < 0 else np.greater
    head = values[:: len(values) // 300 + 1]
    if len(set(head[is_out(head, extreme / _FAR)].tolist())) > _MOST_CODES:
        return []
    found, counts = np.unique(values[is_out(values, extreme / _FAR)], return_counts=True)
    codes: list[float] = found.tolist() if len(found) <= _MOST_CODES and counts.max() >= _FEWEST_ROWS else []
    return codes if all(map(_looks_chosen, codes)) else []


def _looks_chosen(value: float) -> bool:
    """One digit repeated (8888), nines and a last digit (9998), or the limit of a binary type (32767, 3.4e38).

    Round numbers such as 90, 5000 and -20 are amounts, but for those like -200.
    """
    digits = f"{abs(value):e}".partition("e")[0].replace(".", "").rstrip("0")
    if len(digits) <= 2 and value % 10 == 0 and (len(digits) == 2 or value > -100):
        return abs(value) >= _FILL_VALUES
    is_limit = abs(value) >= _FILL_VALUES or (abs(value) > 100 and math.log2(abs(value) + (value > 0)).is_integer())
    return is_limit or bool(re.fullmatch(r"(.)\1*|9+.", digits))


def _is_far(code: float, others: Array) -> bool:
    """`others` are the column's other distinct values, ascending."""
    if -_FILL_VALUES < code < 0 and code % 100 == 0 and others[len(others) // 5] < 0:
        return False  # Where losses are common, -100 may be a total loss and -500 a credit limit.
    reach = float(max(-others[0], others[-1]))
    is_scale = others[-1] - others[0] == len(others) - 1 and others[0].is_integer()  # 1 to 5
    is_price = len(others) >= _MANY_VALUES and _end_in_nine(others)
    is_plausible = code > 0 and (is_price or not f"{code:e}".startswith("9"))
    if len(others) < _MANY_VALUES and not is_scale:
        return not is_plausible and abs(code) >= _FAR_IF_FEW * reach
    factor = _FAR_IF_PLAUSIBLE if is_plausible else _FAR
    # A long tail has wide gaps of its own.
    return abs(code) >= reach * max(factor, reach / float(np.median(np.abs(others))))


def _end_in_nine(values: Array) -> bool:
    """Whether most do, as prices such as 49 and 4.99 do."""
    some = values[:: len(values) // 100 + 1].tolist()
    return 2 * sum(f"{value:.15g}".endswith("9") for value in some) > len(some)


def _has_wrong_sign(code: float, others: Array, values: Array) -> bool:
    """A lone negative value among many that are not may be nearer. If most rows have it, it is a stake or a fee."""
    if not code < 0 <= others[0] or len(others) < 2 * _MANY_VALUES:
        return False
    is_apart = others[0] - code > others[len(others) // 4] - others[0]
    return bool(is_apart and np.count_nonzero(values == code) < len(values) / 4)
