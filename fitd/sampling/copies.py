"""Which rows are copies of each other, as a join or oversampling makes them, and which only repeat by nature.

A held-out copy of a training row can be answered from memory. But with a few coarse features tomorrow's rows repeat
today's too, and keeping those together would hold whole cases back from the model.
"""

import math
import zlib
from collections.abc import Iterator

import numpy as np

from fitd.columns import Array, Coded
from fitd.sampling.rows import FeatureReader, Labelled

_COINCIDENCE = 0.05  # Rows are copies if independent features would match them this rarely.
FEW_REPEATS = 8  # More rows than this with differing targets are observations of one common case.
_COMMON_SHARE = 0.05  # So many equal rows are a common case whatever their targets, such as a row of zeros.
_FEW_CASES = 100  # A table that repeats fewer rows than this, many times each, is a list of all its cases.
_EXACT_COUNTS = 10_000  # A profile's count of more distinct values is an estimate.
_COUNTED_ROWS, _BUCKET_BITS = 100_000, 16
_ARRAY_ROWS, _SHORT_ARRAY = 4_096, 8


def copy_groups(reader: FeatureReader, labelled: Labelled) -> Array | None:
    """For each labelled row, the index of the first one that it is a copy of, or its own. None without copies."""
    rows, hashes, log_chance = _repeated(reader, labelled.positions)
    if not len(rows):
        return None
    _, first, group, sizes = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
    total, actual = len(labelled), labelled.actual.reshape(len(labelled), -1)[rows]
    cases = total - len(rows) + len(sizes)
    if cases < _FEW_CASES and total > FEW_REPEATS * cases:
        return None
    one_target = np.bincount(group, (actual != actual[first][group]).any(axis=1)) == 0
    is_rare = (sizes <= FEW_REPEATS) | (sizes <= _COMMON_SHARE * total)
    look_copied = (log_chance[first] < math.log(_COINCIDENCE / cases)) & (one_target | (sizes <= FEW_REPEATS))
    if np.mean(is_rare & look_copied) < 0.5:  # What made the repeats made them all, and one alone can mislead.
        return None
    groups = np.arange(total)
    groups[rows] = np.where(is_rare[group], rows[first][group], rows)
    return groups


def _repeated(reader: FeatureReader, positions: Array) -> tuple[Array, Array, Array]:
    """The rows whose features another row has too, their hashes, and the log of those features' chance."""
    distinct = {column.name: column.distinct or 0 for column in reader.profile.columns}
    most, total = max(distinct.get(schema.name, 0) for schema in reader.schemas), reader.profile.rows
    has_unique_feature = most == total <= _EXACT_COUNTS
    rows = np.arange(0 if has_unique_feature else len(positions))
    hashes, log_chance = np.zeros(len(rows), np.uint64), np.zeros(len(rows))
    if has_unique_feature:
        return rows, hashes, log_chance
    # Sorting is the cost, so rows are sorted out only once the features so far could tell them all apart.
    bits, enough_bits = 0.0, 2 * math.log2(total)
    for number, (name, cells, could_coincide) in enumerate(_cell_hashes(reader, positions), 1):
        hashes = _mixed(hashes ^ cells[rows])
        log_chance += _log_shares(cells, rows) if could_coincide else -np.inf
        bits += math.log2(distinct.get(name, 0) + 1)
        if bits > enough_bits or number == len(reader.schemas):
            ordered, enough_bits = np.sort(hashes), 2 * bits
            repeats = np.isin(hashes, ordered[1:][ordered[1:] == ordered[:-1]])
            rows, hashes, log_chance = rows[repeats], hashes[repeats], log_chance[repeats]
            if not len(rows):
                break
    return rows, hashes, log_chance


def _cell_hashes(reader: FeatureReader, positions: Array) -> Iterator[tuple[str, Array, bool]]:
    """Each feature's name, its cells as uint64, and whether two could be equal by chance, as pictures cannot."""
    for schema, values in reader.features(arrays=False):
        cells = values.codes[positions].astype(np.uint64) if isinstance(values, Coded) else values[positions] + 0.0
        yield schema.name, _mixed(cells.view(np.uint64)), schema.type != "text"
    for schema in reader.schemas:
        if schema.shape is not None:
            sums: list[int] = []
            for chunk in reader.chunks(positions, _ARRAY_ROWS, schema):
                reader.poll()
                sums += map(zlib.crc32, np.ascontiguousarray(chunk[schema.name]))
            yield schema.name, _mixed(np.array(sums, np.uint64)), math.prod(schema.shape) <= _SHORT_ARRAY


def _mixed(keys: Array) -> Array:
    """One to one, with every bit of a key stirred into the highest ones."""
    mixed: Array = (keys ^ (keys >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return mixed


def _log_shares(cells: Array, rows: Array) -> Array:
    """About what share of all cells equals that of each of these rows."""
    shift, counted = np.uint64(64 - _BUCKET_BITS), cells[:: math.ceil(len(cells) / _COUNTED_ROWS)]
    counts = np.bincount((counted >> shift).astype(np.intp), minlength=1 << _BUCKET_BITS)
    shares: Array = np.log(np.maximum(counts[cells[rows] >> shift], 1) / len(counted))
    return shares
