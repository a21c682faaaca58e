"""From a column's evidence to its type and its `Reading`.

Where `1,234` or `01/02/2024` could mean two things and nothing in the file tells which, the file is refused.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from fitd.data.inference.evidence import Evidence
from fitd.data.parsing.dates import ORDER_NAMES, order_of
from fitd.data.parsing.names import is_id_name, words_of
from fitd.data.parsing.numbers import is_currency
from fitd.data.parsing.quantities import POWERS, magnitude
from fitd.data.parsing.values import CODED_TYPES, CellReader, as_text, as_value
from fitd.data.parsing.words import MISSING_CATEGORIES, Unreadable, tidy
from fitd.errors import InvalidInput, quoted
from fitd.specs.dataset import (
    LISTED_VALUES,
    ColumnSchema,
    ColumnType,
    DatasetOptions,
    DateOrder,
    DecimalMark,
    Notation,
    Reading,
)

_INVALID_SHARE = 0.05
# Digits with capitals, as in 2A and C536, or a house number such as 12b. The O and I of 4O are mistyped digits.
_CODE = re.compile(r"(?=.*[0-9])(?=.*[A-HJ-NP-Z])[A-Z0-9]+|[0-9]+[a-c]")
DATE_NAME = re.compile("date|datum|day|time|fecha|data|дата|日期|_at$|_on$", re.IGNORECASE)
_NUMBERING = {"no", "nr", "num", "number", "code"}
_COUNT = re.compile("0|[1-9][0-9]{0,14}")
_REGIONS = {"EMEA", "APAC", "LATAM", "APJ", "EU"}
_OTHER_MARK: dict[str, DecimalMark] = {".": ",", ",": "."}


@dataclass(frozen=True)
class FileConventions:
    """How the whole file writes numbers and dates. A field is None unless the columns that show it agree."""

    delimiter: str | None
    decimal: DecimalMark | None
    date_order: DateOrder | None

    @classmethod
    def of(cls, columns: Mapping[str, Evidence], types: Mapping[str, ColumnType], delimiter: str | None) -> Self:
        marks = {_column_decimal(columns[name]) for name, kind in types.items() if kind == "number"} - {None}
        orders = {_column_order(columns[name]) for name, kind in types.items() if kind == "datetime"} - {None}
        return cls(delimiter, marks.pop() if len(marks) == 1 else None, orders.pop() if len(orders) == 1 else None)


def infer_type(name: str, seen: Evidence) -> ColumnType:
    kinds = seen.kinds
    filled = kinds.total() - kinds["error"]
    if kinds["array"]:
        return "array" if kinds["array"] == filled and len(seen.shapes) == 1 else "category"
    if not filled:
        return "number" if seen.missing_spellings <= set(() if seen.quoted else MISSING_CATEGORIES) else "category"
    if kinds["boolean"] and filled - kinds["boolean"] <= filled / 100:
        return "boolean"
    dates = kinds["datetime"] + (seen.compact_dates if _has_compact_dates(name, seen) else 0)
    if dates and are_tolerable(filled - dates, filled):
        return "datetime"
    return "number" if _notation(seen) or _are_numbers(seen, filled) else "category"


def _has_compact_dates(name: str, seen: Evidence) -> bool:
    """One number in 27 from 20000000 to 20999999 is a date by chance, so it takes several, or a date's name."""
    if not seen.compact_dates or seen.units or seen.ambiguous or seen.thousands_marks:
        return False
    are_several = seen.distinct_cells is None or len(seen.distinct_cells) > 2
    are_most = seen.compact_dates >= 0.8 * seen.kinds["number"]
    words = words_of(name)
    if is_id_name(name) or _NUMBERING.intersection(words[-1:]):  # `date_id` holds dates, and `candidate_id` does not.
        return are_most and any(map(DATE_NAME.fullmatch, words))
    return are_most and (are_several or bool(DATE_NAME.search(name)))


def _notation(seen: Evidence) -> Notation | None:
    found, kinds = seen.notation, seen.kinds
    if found is None:
        return None
    filled = kinds.total() - kinds["error"]
    has_fractions = seen.has_fractions or any("." in word or "," in word for word in seen.words)
    are_most = found.durations and are_tolerable(filled - found.durations.total() - found.zeros, filled - found.zeros)
    if are_most and found.has_durations(seen.units, has_fractions=has_fractions):
        return "duration"
    other_units = sum(count for unit, count in seen.units.items() if not _is_money_or_multiplier(unit))
    invalid = filled - kinds["number"] - found.multiplied_words + other_units
    if not found.multipliers or not are_tolerable(invalid, filled) or (seen.has_codes and not has_fractions):
        return None
    codes = sum(count for word, count in seen.words.items() if _CODE.fullmatch(word) and not magnitude(word))
    if 4 * codes > found.multipliers.total():  # 12B and 12K beside 12A
        return None
    are_measures = has_fractions or seen.distinct_cells is None or max(seen.widths, default=0) > 2
    if found.multipliers.keys() == {"M"} and not found.currencies and 0 < max(seen.widths, default=0) <= 2:
        bare = kinds["number"] - seen.units.total() - found.zeros
        if bare > 0 and seen.distinct_cells is not None:  # 9M beside 8 and 10 is a size, and not a million times more.
            return None
    return "magnitude" if found.has_magnitudes(seen.units, kinds["number"], are_measures=are_measures) else None


def _is_money_or_multiplier(unit: str) -> bool:
    return bool(is_currency(unit)) or unit.lower().rstrip(".") in POWERS


def has_lettered_codes(seen: Evidence) -> bool:
    """Whether words such as 2A are codes like the numbers around them, rather than slips in a column of amounts."""
    if not seen.widths or seen.units or seen.ambiguous:
        return False
    shortest, longest = min(seen.widths), max(seen.widths)
    codes = [n for word, n in seen.words.items() if shortest <= len(word) <= longest + 1 and _CODE.fullmatch(word)]
    if 2 * sum(codes) <= seen.words.total():
        return False
    are_common = sum(codes) >= max(3, seen.kinds["number"] / 100)
    if seen.has_fractions:  # diagnoses such as V57 and 250.83
        return are_common and len(codes) >= 5
    if sum(codes) == 1:
        return shortest == longest == len(next(iter(seen.words))) and seen.distinct_cells is not None
    return are_common or longest - shortest <= 1


def _are_numbers(seen: Evidence, filled: int) -> bool:
    unit, numbers = _unit(seen), seen.kinds["number"]
    if not numbers or (seen.has_codes and not seen.has_fractions) or has_lettered_codes(seen):
        return False
    if unit and unit != "t" and unit.lower().rstrip(".") in POWERS and seen.units[unit] < numbers:
        return False  # "1.2 m" beside 850 may be millions, where t is only tonnes.
    other_units = [count for other, count in seen.units.items() if other != unit]
    invalid = filled - numbers + sum(other_units)
    if seen.distinct_cells is None or len(seen.distinct_cells) > LISTED_VALUES + 3:
        are_placeholders = len(seen.words) <= 3 and invalid == seen.words.total()  # "<LOD", or "not measured"
        return are_tolerable(invalid, filled) or (are_placeholders and invalid <= filled / 2)
    is_category = max([0, *seen.words.values(), *other_units]) > max(3, filled / 100)  # 0, 1, 2 and "3+"
    return are_tolerable(invalid, filled) and (seen.has_fractions or not is_category)


def _unit(seen: Evidence) -> str | None:
    """The most common unit, if half the numbers have it: bare ones may be in another. A currency always counts."""
    unit = max(seen.units, key=seen.units.__getitem__, default=None)
    return unit if unit and (is_currency(unit) or seen.units[unit] >= seen.kinds["number"] / 2) else None


def _currency(seen: Evidence) -> str | None:
    assert seen.notation
    return next((unit for unit, _ in (seen.units + seen.notation.currencies).most_common() if is_currency(unit)), None)


def are_tolerable(invalid: int, filled: int) -> bool:
    """Whether so many invalid cells may become missing values. A short column is allowed a larger share."""
    return invalid <= max(_INVALID_SHARE * filled, min(5, filled // 6), min(2, filled // 3))


def infer_schema(
    name: str,
    kind: ColumnType,
    seen: Evidence,
    file: FileConventions,
    options: DatasetOptions,
    like: ColumnSchema | None,
) -> ColumnSchema:
    """`like` is the same column in an earlier dataset or in a model, whose name and reading this one takes over."""
    name, earlier = (like.name, like.reading) if like else (name, None)
    reading = earlier.model_copy() if earlier else Reading()
    shape = like.shape if like else None
    if options.missing_values is not None:
        reading.missing = [*(reading.missing or ()), *map(tidy, options.missing_values)]
    if kind == "number":
        reading.decimal, reading.thousands = _resolve_decimal(name, seen, file, options.decimal, earlier)
        if not like:
            reading.notation = _notation(seen)
            reading.unit = _currency(seen) if reading.notation else _unit(seen)
            if reading.notation == "duration" and seen.notation:
                reading.short_clock = seen.notation.short_clock()
    elif kind == "datetime":
        reading.date_format = options.date_format or (None if seen.date_orders else reading.date_format)
        reading.local_time |= not like
        reading.has_zones = reading.local_time and seen.has_zones
        reading.date_digits = seen.date_digits if 2 * seen.compact_dates > seen.kinds.total() else None
        reading.serial_dates |= (
            not like and seen.kinds["number"] - seen.compact_dates > seen.kinds["datetime"] + seen.compact_dates
        )
        reading.date_order = _resolve_date_order(name, seen, file, options.date_format, earlier)
    elif kind in CODED_TYPES and not like:
        if reading.missing is None:
            reading.missing = _missing_categories(seen)
        if seen.has_leading_zeros and len(seen.widths) == 1 and not seen.decimals:
            (reading.width,) = seen.widths
    elif kind == "array" and not like:
        if len(seen.shapes) != 1:
            raise InvalidInput(f"Column {quoted(name)} does not hold arrays of one shape, so it cannot be an array.")
        shape = list(*seen.shapes)
    return ColumnSchema(name=name, type=kind, shape=shape, reading=reading)


def with_spellings(schema: ColumnSchema, seen: Evidence) -> ColumnSchema:
    """Records how values were spelled, so that answers can spell them alike. It does not affect parsing."""
    spellings = {}
    are_measurements = seen.has_fractions and len(seen.distinct_cells or ()) >= max(seen.kinds["number"], 3)
    texts = [] if are_measurements else sorted(cell for cell in seen.distinct_cells or () if isinstance(cell, str))
    are_usual = schema.type == "number" and all(map(_COUNT.fullmatch, texts))
    if schema.type not in (*CODED_TYPES, "array") and texts and not are_usual:
        reader = CellReader(schema)
        for text in texts:
            with suppress(Unreadable):
                if (value := reader.number(text)) == value:
                    spellings[as_text(as_value(schema, value))] = tidy(text)
    changes = {
        "spellings": {usual: text for usual, text in spellings.items() if usual != text} or None,
        "quoted": next(iter(seen.quoted)) if len(seen.quoted) == 1 else None,
    }
    if all(getattr(schema.reading, field) == value for field, value in changes.items()):
        return schema
    return schema.with_reading(**changes)


def _missing_categories(seen: Evidence) -> list[str] | None:
    if seen.quoted:  # The format has its own null, so a string such as "NA" is a real value.
        return []
    codes = sum(bool(re.fullmatch("[A-Z]{2}", word)) for word in seen.words if len(word) == 2)
    are_countries = codes and codes >= 0.8 * len(seen.words) and seen.words.keys() != {"OK", "NO"}
    if are_countries or _REGIONS & seen.words.keys():
        return [spelling for spelling in MISSING_CATEGORIES if spelling != "NA"]  # Namibia, or North America
    return None


def _column_decimal(seen: Evidence) -> DecimalMark | None:
    return max(seen.decimals, key=lambda mark: (seen.decimals[mark], mark), default=None)


def _resolve_decimal(
    name: str, seen: Evidence, file: FileConventions, given: DecimalMark | None, earlier: Reading | None
) -> tuple[DecimalMark, bool]:
    """The decimal mark, and whether the other one separates thousands."""
    mark = given or _column_decimal(seen) or file.decimal
    if mark is None and len(seen.ambiguous) == 1:
        mark = _guess_decimal(next(iter(seen.ambiguous)), file.delimiter, earlier)
    if mark is None and seen.ambiguous:
        raise _ambiguous_number(name, next(iter(seen.ambiguous_examples.values())))
    mark = mark or (earlier.decimal if earlier else ".")
    other = _OTHER_MARK[mark]
    if not given and 0 < seen.ambiguous[other] < 20 * seen.decimals[other] and other not in seen.thousands_marks:
        raise _ambiguous_number(name, seen.ambiguous_examples[other])  # The column has decimals of both kinds.
    was_grouped = earlier is not None and earlier.thousands and earlier.decimal == mark
    return mark, bool(seen.ambiguous[other]) or other in seen.thousands_marks or was_grouped


def _guess_decimal(mark: str, delimiter: str | None, earlier: Reading | None) -> DecimalMark | None:
    """For a column where `mark` always has three digits after it, in a file that shows no decimal mark elsewhere."""
    if earlier and earlier.decimal == mark and (mark == "," or delimiter != ";"):
        return earlier.decimal
    if earlier and earlier.decimal == "," and not earlier.thousands and delimiter != ",":
        return None
    # Countries with a decimal comma put semicolons between cells. Elsewhere a point is the likely decimal mark.
    usual: DecimalMark | None = "." if delimiter == "," or (mark == "." and delimiter != ";") else None
    if delimiter == ";" and mark == ",":
        usual = ","
    if earlier and earlier.thousands:
        return earlier.decimal if usual in (None, earlier.decimal) else None
    return usual


def _ambiguous_number(name: str, example: str) -> InvalidInput:
    return InvalidInput(
        f"In column {quoted(name)}, the mark in {quoted(example)} could be a decimal mark or separate thousands; "
        'set the option `decimal` to "." or ",".',
        code="ambiguous_number",
        loc=("options", "decimal"),
    )


def _fitting_orders(seen: Evidence) -> list[DateOrder]:
    """The orders of day, month and year that fit the most dates."""
    fits = {order: sum(count for orders, count in seen.date_orders.items() if order in orders) for order in ORDER_NAMES}
    return [order for order, count in fits.items() if count and count == max(fits.values())]


def _column_order(seen: Evidence) -> DateOrder | None:
    fitting = _fitting_orders(seen)
    return fitting[0] if len(fitting) == 1 else None


def _resolve_date_order(
    name: str, seen: Evidence, file: FileConventions, date_format: str | None, earlier: Reading | None
) -> DateOrder | None:
    if date_format and (given := order_of(date_format)):
        return given
    fitting = _fitting_orders(seen)
    hints = [file.date_order, earlier.date_order if earlier else None]
    if not fitting:
        return hints[1]
    order = fitting[0] if len(fitting) == 1 else next((hint for hint in hints if hint in fitting), None)
    against = sum(count for orders, count in seen.date_orders.items() if order not in orders)
    only = seen.date_orders[frozenset({order})] if order else 0
    if (order is None and (seen.ambiguous_date or len(seen.date_orders) > 1)) or (order and against > only / 20):
        example = f", such as {quoted(seen.ambiguous_date)}," if seen.ambiguous_date else ""
        raise InvalidInput(
            f"The dates in column {quoted(name)}{example} could be day-first or month-first; set the option "
            '`date_format`, such as "%d/%m/%Y" or "%m/%d/%Y".',
            code="ambiguous_date",
            loc=("options", "date_format"),
        )
    return order
