"""A stored column's statistics, in bounded memory, and its role if it only names or counts the rows."""

import math
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, Literal, cast

import numpy as np

from fitd.columns import Array, Coded, Values, median
from fitd.data.inference.no_data import no_data_codes
from fitd.data.inference.prose import words_in
from fitd.data.parsing.dates import iso
from fitd.data.parsing.names import default_name, is_id_name, words_of
from fitd.data.parsing.spellings import variants_of
from fitd.data.parsing.values import CODED_TYPES, as_label, cleaned
from fitd.data.parsing.vectorized import level_counts
from fitd.data.table import TableFile
from fitd.specs.base import Label
from fitd.specs.dataset import LISTED_TEXT, LISTED_VALUES, Column, ColumnSchema, ValueCount

_CHUNK_CELLS = 1 << 20
_SHORT_ROWS = 300  # Up to here, a set is faster than the NumPy calls of a `DistinctCount`.
_MEDIAN_ROWS = 12_000_000  # Beyond this, the median is that of evenly spaced rows.
_SKETCH_SIZE = 1 << 14  # Beyond so many distinct values, their number is an estimate and their counts are lower bounds.
_MOST_ANSWERS = 30  # So few different sentences are the answers that a form offers.
Role = Literal["identifier", "counter"]
_NUMBERING_WORDS = {"row", "rownames", "rownum", "rowid", "index", "idx", "no", "nr", "num", "number", "serial", "sno"}
_COUNTER_NAME = re.compile(r"unnamed: ?0|[#№]|n°|counter|order|record|obs|case|seq|sequence|line", re.IGNORECASE)
_MEASURE_WORD = re.compile(
    r"time|sec|minute|hour|day|week|month|quarter|year|age|step|period|epoch|trend|count|size|dose|level|\(",
    re.IGNORECASE,
)


class DistinctCount:
    """A k-minimum-values sketch: exact up to 16,384 values, and within about 1% beyond."""

    def __init__(self) -> None:
        self._smallest = np.empty(0, np.uint64)

    def add(self, keys: Array) -> None:
        pieces = [self._smallest]
        for start in range(0, len(keys), 2 * _SKETCH_SIZE):  # Pieces of this size fit the CPU cache.
            hashes = _hashed(keys[start : start + 2 * _SKETCH_SIZE])
            pieces.append(hashes[hashes < self._smallest[-1]] if len(self._smallest) == _SKETCH_SIZE else hashes)
            if sum(map(len, pieces)) > 2 * _SKETCH_SIZE or start + 2 * _SKETCH_SIZE >= len(keys):
                merged = np.sort(np.concatenate(pieces))
                self._smallest = merged[np.append(True, merged[1:] != merged[:-1])][:_SKETCH_SIZE]
                pieces = [self._smallest]

    def count(self, at_most: int) -> int:
        if len(self._smallest) < _SKETCH_SIZE:
            return len(self._smallest)
        return min(at_most, round((_SKETCH_SIZE - 1) * 2**64 / int(self._smallest[-1])))


def _hashed(keys: Array) -> Array:
    """Each step is one-to-one, so distinct keys stay distinct."""
    hashes: Array = (keys ^ (keys >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    hashes ^= hashes >> np.uint64(29)
    hashes *= np.uint64(0xBF58476D1CE4E5B9)
    return hashes


def profile_column(
    file: TableFile, schema: ColumnSchema, earlier: Column | None, *, position: int, width: int, is_fixed: bool
) -> Column:
    """Also completes the column's reading with what only its values show: codes for no data, and spellings of a word.

    `earlier` is the column that it is like. `is_fixed`: the type was given, so categories do not become text.
    """
    rows = sum(file.group_rows)
    if schema.type == "array":
        return _describe_arrays(schema, _chunks(file, schema))
    if schema.type in CODED_TYPES:
        column, counts = _describe_levels(schema, _chunks(file, schema), rows, is_fixed)
        if column.type == "category" and (variants := _variants(counts, earlier)):
            schema = schema.with_reading(variants=variants)
            column, _ = _describe_levels(schema, _chunks(file, schema), rows, is_fixed=True)
        return column
    column, counts_up, sample = _describe_numbers(schema, _chunks(file, schema), rows)
    if column.type == "number" and len(sample) and (codes := _no_data(column, sample, earlier)):
        schema = schema.with_reading(no_data=codes)
        column, counts_up, _ = _describe_numbers(schema, _chunks(file, schema), rows)
    column.role = _number_role(column, rows, counts_up=counts_up, position=position, width=width)
    return column


def _variants(counts: Counter[Label], earlier: Column | None) -> dict[str, str]:
    shown = (
        [one.value for one in earlier.values or ()] + [*(earlier.reading.variants or {}).values()] if earlier else []
    )
    return variants_of(cast("Counter[str]", counts), shown)


def _no_data(column: Column, sample: Array, earlier: Column | None) -> list[float]:
    """The earlier column's codes hold too, and what was a value there is one here."""
    known = (earlier and earlier.reading.no_data) or []
    if column.reading.missing is not None:  # The user has said what is missing.
        return known
    if known:
        sample = sample[~np.isin(sample, known)]
    low, high = (sample.min(initial=0), sample.max(initial=0)) if known else (column.min, column.max)
    found = no_data_codes(sample, float(low or 0), float(high or 0))
    if earlier and earlier.min is not None:
        found = [code for code in found if not float(earlier.min) <= code <= float(earlier.max or 0)]
    return sorted(known + found)


def _chunks(file: TableFile, schema: ColumnSchema) -> Iterator[Values]:
    most = 1 if schema.type in CODED_TYPES else _CHUNK_CELLS // math.prod(schema.shape or ())
    step = max(1, most // max(file.group_rows))
    groups = range(len(file.group_rows))
    return (cleaned(file.read(schema, groups[start : start + step]), schema.reading) for start in groups[::step])


def _describe_numbers(schema: ColumnSchema, chunks: Iterator[Values], rows: int) -> tuple[Column, bool, Array]:
    """Also returns whether each row's number is one more than that of the row above, and the numbers, in no order."""
    sketch, counts, sample, partial_means = DistinctCount(), Counter[Label](), list[Array](), []
    present = rows
    low, high, whole, counts_up = math.inf, -math.inf, True, True
    for values in chunks:
        assert not isinstance(values, Coded)
        if missing := int(np.count_nonzero(is_nan := np.isnan(values))):
            present -= missing
            values = values[~is_nan]
        if not len(values):
            continue
        whole = whole and values[0].is_integer() and bool((values == np.rint(values)).all())
        counts_up = counts_up and whole and (not sample or values[0] == high + 1)
        counts_up = counts_up and bool((values[1:] == values[:-1] + 1).all())
        low, high = min(low, float(values.min())), max(high, float(values.max()))
        scale = 1.0 if max(-low, high) < 1e290 else float(rows)  # so that the sum cannot overflow
        partial_means.append(float((values if scale == 1 else values / scale).sum()) / rows * scale)
        if rows > _SHORT_ROWS:
            sketch.add((values + 0.0).view(np.uint64))  # -0.0 becomes 0.0
            if sketch.count(rows) <= LISTED_VALUES:
                counts.update(dict(zip(*(one.tolist() for one in np.unique(values, return_counts=True)), strict=True)))
        sample.append(values if rows <= _MEDIAN_ROWS else values[:: math.ceil(rows / _MEDIAN_ROWS)].copy())
    numbers = sample[0] if len(sample) == 1 else np.concatenate([np.empty(0), *sample])
    distinct = len(set(numbers.tolist())) if rows <= _SHORT_ROWS else sketch.count(present)
    found: dict[str, Any] = {"missing": rows - present, "distinct": distinct}
    if present and schema.type == "datetime":
        found |= {"min": iso(low), "max": iso(high)}
    elif present:
        found["mean"] = min(max(sum(partial_means) * (rows / present), low), high)
        if distinct <= LISTED_VALUES and (whole or distinct < max(present, 3)):
            counts = Counter(numbers.tolist()) if rows <= _SHORT_ROWS else counts
            found["values"] = _most_common(schema, Counter(dict(sorted(counts.items()))))
        if schema.type == "number":
            found |= {"min": low, "max": high, "whole": bool(whole), "median": median(numbers)}
    return Column(**vars(schema), **found), bool(counts_up) and present == rows, numbers


def _describe_levels(
    schema: ColumnSchema, chunks: Iterator[Values], rows: int, is_fixed: bool
) -> tuple[Column, Counter[Label]]:
    column = Column(**vars(schema), missing=0)
    sketch, seen, is_exact = DistinctCount(), dict[Label, int](), True  # A Counter is slower to write to.
    for values in chunks:
        assert isinstance(values, Coded)
        column.missing += int(np.count_nonzero(values.codes < 0))
        levels, used = cast("Sequence[str]", values.levels), level_counts(values.codes, len(values.levels))
        sketch.add(np.fromiter(map(zlib.crc32, map(str.encode, levels)), np.uint64, len(levels)))
        is_exact = is_exact and sketch.count(rows) < _SKETCH_SIZE and max(map(len, levels), default=0) <= LISTED_TEXT
        chosen = np.arange(len(levels)) if is_exact else np.argsort(-used, kind="stable")[:1000]
        for at, count in zip(chosen.tolist(), used[chosen].tolist(), strict=True):
            level = levels[at][:LISTED_TEXT]
            seen[level] = seen.get(level, 0) + count
        if len(seen) > 2 * _SKETCH_SIZE:
            seen = dict(Counter(seen).most_common(_SKETCH_SIZE))
    present, counts = rows - column.missing, Counter(seen)
    column.distinct = len(counts) if is_exact else sketch.count(present)
    column.values = _most_common(column, counts)
    is_text, column.role = text_role(column, present, [str(level) for level, _ in counts.most_common(200)])
    if is_text and not is_fixed:
        column.type = "text"
    if column.type == "text":
        column.values = None
    else:
        column.role = None
    return column, counts


def _most_common(column: ColumnSchema, counts: Counter[Label]) -> list[ValueCount]:
    return [
        ValueCount(value=as_label(column, value), count=count) for value, count in counts.most_common(LISTED_VALUES)
    ]


def _describe_arrays(schema: ColumnSchema, chunks: Iterator[Values]) -> Column:
    column = Column(**vars(schema), missing=0)
    low, high, whole = math.inf, -math.inf, True
    for values in chunks:
        assert not isinstance(values, Coded)
        if values.dtype.kind == "f":
            is_nan = np.isnan(values)
            column.missing += int(is_nan.reshape(len(values), -1).all(axis=1).sum())
            values = values[~is_nan] if is_nan.any() else values
            whole = whole and bool((values == np.rint(values)).all())
        if values.size:
            low, high = min(low, float(values.min())), max(high, float(values.max()))
    if low <= high:
        column.min, column.max, column.whole = low, high, whole
        if column.reading.white is None and low >= 0:
            white = 1.0 if high <= 1 else 255.0 if whole and 127 < high <= 255 else None
            column.reading = column.reading.model_copy(update={"white": white, "keeps_contrast": bool(white)})
    return column


def _number_role(column: Column, rows: int, *, counts_up: bool, position: int, width: int) -> Role | None:
    """`position` is the column's among the table's `width` columns."""
    if column.type != "number" or not column.whole or rows < 3:
        return None
    if counts_up and _is_counter(column, rows, position, width):
        return "counter"
    return "identifier" if is_id_name(column.name) and is_near_unique(column, rows - column.missing) else None


def _is_counter(column: Column, rows: int, position: int, width: int) -> bool:
    """For a column that rises by 1 in each row. A year or a dose may do so too, so in doubt it is no counter."""
    name, words = column.name, words_of(column.name)
    if any(map(_MEASURE_WORD.fullmatch, words)):
        return False
    if is_id_name(name) or (words and words[-1] in _NUMBERING_WORDS):
        return True
    if column.min not in (0, 1):
        return False
    if name == default_name(0):
        return width >= 3
    leads_large_table = position == 0 and width >= 4 and rows >= 100
    return bool(_COUNTER_NAME.fullmatch(name)) or (
        leads_large_table and len(name) > 2 and not _MEASURE_WORD.search(name)
    )


def text_role(column: Column, present: int, examples: Sequence[str]) -> tuple[bool, Role | None]:
    """Whether strings are free text rather than categories, and the role of a text that identifies its row."""
    distinct = column.distinct or 0
    words, plain_words = words_in(examples)
    is_named = is_id_name(column.name)
    if is_near_unique(column, present) and present >= (3 if is_named or plain_words >= 4 else 20):
        return True, "identifier" if is_named or words < 1.5 else None
    are_sentences = distinct > _MOST_ANSWERS and plain_words >= 4
    return are_sentences or (distinct > 100 and (distinct > 0.6 * present or words >= 12)), None


def is_near_unique(column: Column, present: int) -> bool:
    return (column.distinct or 0) >= 0.95 * present
