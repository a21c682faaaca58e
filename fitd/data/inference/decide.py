"""From the evidence to each column's type and reading."""

import re
from contextlib import suppress

from fitd.data.inference.ambiguity import Habits, settle_date_order, settle_decimal
from fitd.data.inference.evidence import Evidence
from fitd.data.parsing.labels import as_text, as_value
from fitd.data.parsing.numbers import is_currency
from fitd.data.parsing.values import CODED_TYPES, CellReader
from fitd.data.parsing.words import MISSING_CATEGORIES, Unreadable, tidy
from fitd.errors import InvalidInput, quoted
from fitd.specs.dataset import LISTED_VALUES, ColumnSchema, ColumnType, DatasetOptions, Reading

STRAY_SHARE = 0.05
_MULTIPLIERS = {"k", "m", "b", "mn", "bn", "mio", "mrd", "thousand", "million", "billion", "lakh", "cr", "crore"}
_COUNT = re.compile("0|[1-9][0-9]{0,14}")
_REGIONS = {"EMEA", "APAC", "LATAM", "APJ", "EU"}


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
