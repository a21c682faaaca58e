"""What a dataset's notes say about how its columns were read."""

import re
from collections.abc import Iterator, Sequence

from fitd.data.parsing.dates import ORDER_NAMES
from fitd.data.parsing.values import CODED_TYPES, CellReader
from fitd.data.typed import StrayReport, TypedFile
from fitd.errors import listed, quoted
from fitd.specs.base import Notice
from fitd.specs.dataset import Column

_MOST_OF_A_KIND = 50
_DATE_NAME = re.compile("date|datum|day|time|fecha|data|дата|日期|_at$|_on$", re.IGNORECASE)


def column_notes(typed: TypedFile, columns: Sequence[tuple[str, Column]]) -> list[Notice]:
    """`columns` pairs each column with its name in the file."""
    by_message: dict[tuple[str, str], list[str]] = {}
    for name, column in columns:
        for remark in _remarks(typed, name, column):
            by_message.setdefault(remark, []).append(column.name)
    notes = [
        Notice(code=code, message=message.replace("{}", listed(names), 1), column=names[0] if len(names) == 1 else None)
        for (code, message), names in by_message.items()
    ]
    reports = list(typed.strays.items())
    notes += [_stray_note(typed.plan.schemas[name].name, report) for name, report in reports[:_MOST_OF_A_KIND]]
    if others := [name for name, _ in reports[_MOST_OF_A_KIND:]]:
        notes.append(Notice(code="stray_values", message=f"Stray cells also became missing in {listed(others)}."))
    return notes


def _remarks(typed: TypedFile, name: str, column: Column) -> Iterator[tuple[str, str]]:
    """Each is a code, and a message with `{}` for the columns that share it."""
    seen, reading = typed.evidence[name], column.reading
    if name != column.name:
        yield "renamed", "Named {} as in the earlier dataset; the file differs in case or spacing."
    if column.type == "number":
        if seen.decimals[","] or (reading.decimal == "," and seen.ambiguous):
            yield "decimal_comma", "Read {} with a decimal comma."
        if reading.thousands:
            yield (
                "thousands",
                f"Read {'points' if reading.decimal == ',' else 'commas'} in {{}} as thousands separators.",
            )
        if reading.unit:
            yield "unit", f"Read the numbers in {{}} as written, without {quoted(reading.unit)}."
        if _DATE_NAME.search(name) and 20_000 < float(column.min or 0) <= float(column.max or 0) < 60_000:
            yield "serial_dates", "The numbers in {} may be spreadsheet dates; `types` can make them a datetime."
    elif column.type == "datetime" and reading.date_order and seen.orders:
        yield "date_order", f"Read the dates in {{}} as {ORDER_NAMES[reading.date_order]}."
    elif column.type in CODED_TYPES and seen.kinds["number"]:
        if seen.has_codes:
            yield (
                "codes",
                "Kept {} as codes, for leading zeros or more digits than a number holds; `types` overrides it.",
            )
        elif (seen.words or seen.units) and seen.kinds["number"] > seen.kinds["word"]:
            yield "mixed_values", "Too many cells in {} are not numbers to read it as numbers; `types` overrides it."
    reader = CellReader(column)
    gaps = sorted(gap for gap in seen.gaps if column.type not in CODED_TYPES or reader.level(gap) is None)
    if gaps:
        yield "missing_values", f"In {{}}, read {listed(gaps)} as missing."
    if "NA" in seen.gaps and "NA" not in gaps:
        yield "na_kept", "Read 'NA' in {} as a value, not as a missing one; `missing_values` overrides it."


def _stray_note(name: str, report: StrayReport) -> Notice:
    shown = ", ".join(f"{quoted(cell)} in {place}" for place, cell in report.examples)
    more = f" and {report.count - len(report.examples):,} more" if report.count > len(report.examples) else ""
    cells = "1 cell" if report.count == 1 else f"{report.count:,} cells"
    message = f"In column {quoted(name)}, {cells} could not be read and became missing: {shown}{more}."
    return Notice(code="stray_values", message=message, column=name)
