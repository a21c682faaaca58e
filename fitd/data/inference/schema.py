"""From a column's evidence to its type and its `Reading`.

Where `1,234` or `01/02/2024` could mean two things and nothing in the file tells which, the file is refused.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from fitd.data.inference.evidence import Evidence
from fitd.data.parsing.dates import ORDER_NAMES, order_of
from fitd.data.parsing.numbers import is_currency
from fitd.data.parsing.values import CODED_TYPES, CellReader, as_text, as_value
from fitd.data.parsing.words import MISSING_CATEGORIES, Unreadable, tidy
from fitd.errors import InvalidInput, quoted
from fitd.specs.dataset import LISTED_VALUES, ColumnSchema, ColumnType, DatasetOptions, DateOrder, DecimalMark, Reading

STRAY_SHARE = 0.05
_MULTIPLIERS = {"k", "m", "b", "mn", "bn", "mio", "mrd", "thousand", "million", "billion", "lakh", "cr", "crore"}
_COUNT = re.compile("0|[1-9][0-9]{0,14}")
_REGIONS = {"EMEA", "APAC", "LATAM", "APJ", "EU"}
_OTHER_MARK: dict[str, DecimalMark] = {".": ",", ",": "."}


@dataclass(frozen=True)
class Habits:
    """How the file as a whole is spelled, where its columns agree."""

    delimiter: str | None
    decimal: DecimalMark | None
    date_order: DateOrder | None

    @classmethod
    def of(cls, evidence: Mapping[str, Evidence], types: Mapping[str, ColumnType], delimiter: str | None) -> "Habits":
        marks = {_own_decimal(evidence[name]) for name, kind in types.items() if kind == "number"} - {None}
        orders = {_own_order(evidence[name]) for name, kind in types.items() if kind == "datetime"} - {None}
        return cls(delimiter, marks.pop() if len(marks) == 1 else None, orders.pop() if len(orders) == 1 else None)


def decide_type(seen: Evidence) -> ColumnType:
    kinds = seen.kinds
    filled = kinds.total() - kinds["fault"]
    if kinds["array"]:
        return "array" if kinds["array"] == filled and len(seen.shapes) == 1 else "category"
    if not filled:
        return "number" if seen.gaps <= set(() if seen.quoted else MISSING_CATEGORIES) else "category"
    if kinds["boolean"] and filled - kinds["boolean"] <= filled / 100:
        return "boolean"
    if kinds["datetime"] and are_few(filled - kinds["datetime"], filled):
        return "datetime"
    return "number" if _are_numbers(seen, filled) else "category"


def _are_numbers(seen: Evidence, filled: int) -> bool:
    unit, numbers = _unit(seen), seen.kinds["number"]
    if not numbers or (seen.has_codes and not seen.has_fractions):
        return False
    if unit and unit.lower().rstrip(".s") in _MULTIPLIERS and seen.units[unit] < numbers:
        return False  # "1.2 M" beside 850000
    other_units = [count for other, count in seen.units.items() if other != unit]
    strays = filled - numbers + sum(other_units)
    if seen.few is None or len(seen.few) > LISTED_VALUES + 3:
        is_marker = len(seen.words) <= 3 and strays == seen.words.total()  # "<LOD", or "not measured"
        return are_few(strays, filled) or (is_marker and strays <= filled / 2)
    is_level = max([0, *seen.words.values(), *other_units]) > max(3, filled / 100)  # 0, 1, 2 and "3+"
    return are_few(strays, filled) and (seen.has_fractions or not is_level)


def _unit(seen: Evidence) -> str | None:
    """The commonest, unless most numbers are bare: those may be in another, though not in another currency."""
    unit = max(seen.units, key=seen.units.__getitem__, default=None)
    return unit if unit and (is_currency(unit) or seen.units[unit] >= seen.kinds["number"] / 2) else None


def are_few(strays: int, filled: int) -> bool:
    return strays <= max(STRAY_SHARE * filled, min(5, filled // 6), min(2, filled // 3))


def decide_schema(
    name: str, kind: ColumnType, seen: Evidence, habits: Habits, options: DatasetOptions, like: ColumnSchema | None
) -> ColumnSchema:
    """`like` is the column of an earlier dataset, or of a model, whose type this one has."""
    earlier = like.reading if like else None
    reading = earlier.model_copy() if earlier else Reading()
    shape = like.shape if like else None
    if options.missing_values is not None:
        reading.missing = [*(reading.missing or ()), *map(tidy, options.missing_values)]
    if kind == "number":
        reading.decimal, reading.thousands = settle_decimal(name, seen, habits, options.decimal, earlier)
        reading.unit = reading.unit if like else _unit(seen)
    elif kind == "datetime":
        reading.date_format = options.date_format or (None if seen.orders else reading.date_format)
        reading.serial_dates |= not like and seen.kinds["number"] > seen.kinds["datetime"]
        reading.date_order = settle_date_order(name, seen, habits, options.date_format, earlier)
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
    """Adds what it takes to write values as they came, which has no bearing on how they are read."""
    spellings = {}
    are_measurements = seen.has_fractions and len(seen.few or ()) >= max(seen.kinds["number"], 3)
    texts = [] if are_measurements else sorted(cell for cell in seen.few or () if isinstance(cell, str))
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
    return schema.model_copy(update={"reading": schema.reading.model_copy(update=changes)})


def _missing_categories(seen: Evidence) -> list[str] | None:
    if seen.quoted:  # The format has a null of its own, so every string is meant.
        return []
    codes = sum(bool(re.fullmatch("[A-Z]{2}", word)) for word in seen.words)
    if (codes and codes >= 0.8 * len(seen.words) and seen.words.keys() != {"OK", "NO"}) or _REGIONS & seen.words.keys():
        return [spelling for spelling in MISSING_CATEGORIES if spelling != "NA"]  # Namibia, or North America
    return None


def _own_decimal(seen: Evidence) -> DecimalMark | None:
    return max(seen.decimals, key=lambda mark: (seen.decimals[mark], mark), default=None)


def settle_decimal(
    name: str, seen: Evidence, habits: Habits, given: DecimalMark | None, earlier: Reading | None
) -> tuple[DecimalMark, bool]:
    """The decimal mark, and whether the other one separates thousands."""
    mark = given or _own_decimal(seen) or habits.decimal
    if mark is None and len(seen.ambiguous) == 1:
        mark = _guess_decimal(next(iter(seen.ambiguous)), habits.delimiter, earlier)
    if mark is None and seen.ambiguous:
        raise _ambiguous_number(name, next(iter(seen.ambiguous_numbers.values())))
    mark = mark or (earlier.decimal if earlier else ".")
    other = _OTHER_MARK[mark]
    if not given and 0 < seen.ambiguous[other] < 20 * seen.decimals[other] and other not in seen.grouped:
        raise _ambiguous_number(name, seen.ambiguous_numbers[other])  # The column has decimals of both kinds.
    was_grouped = earlier is not None and earlier.thousands and earlier.decimal == mark
    return mark, bool(seen.ambiguous[other]) or other in seen.grouped or was_grouped


def _guess_decimal(held: str, delimiter: str | None, earlier: Reading | None) -> DecimalMark | None:
    """For a column whose every mark, `held`, has three digits behind it, in a file that shows no other."""
    if earlier and earlier.decimal == held and (held == "," or delimiter != ";"):
        return earlier.decimal
    if earlier and earlier.decimal == "," and not earlier.thousands and delimiter != ",":
        return None
    # Files are separated by semicolons where the comma is the decimal mark, and programs write points.
    usual: DecimalMark | None = "." if delimiter == "," or (held == "." and delimiter != ";") else None
    if delimiter == ";" and held == ",":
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
    """Those that fit most of the dates."""
    fits = {order: sum(count for orders, count in seen.orders.items() if order in orders) for order in ORDER_NAMES}
    return [order for order, count in fits.items() if count and count == max(fits.values())]


def _own_order(seen: Evidence) -> DateOrder | None:
    best = _fitting_orders(seen)
    return best[0] if len(best) == 1 else None


def settle_date_order(
    name: str, seen: Evidence, habits: Habits, date_format: str | None, earlier: Reading | None
) -> DateOrder | None:
    if date_format and (given := order_of(date_format)):
        return given
    best = _fitting_orders(seen)
    hints = [habits.date_order, earlier.date_order if earlier else None]
    if not best:
        return hints[1]
    order = best[0] if len(best) == 1 else next((hint for hint in hints if hint in best), None)
    against = sum(count for orders, count in seen.orders.items() if order not in orders)
    only = seen.orders[frozenset({order})] if order else 0
    if (order is None and (seen.ambiguous_date or len(seen.orders) > 1)) or (order and against > only / 20):
        example = f", such as {quoted(seen.ambiguous_date)}," if seen.ambiguous_date else ""
        raise InvalidInput(
            f"The dates in column {quoted(name)}{example} could be day-first or month-first; set the option "
            '`date_format`, such as "%d/%m/%Y" or "%m/%d/%Y".',
            code="ambiguous_date",
            loc=("options", "date_format"),
        )
    return order
