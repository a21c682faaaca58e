"""What a table of predictions copies from its input: the columns that `keep` names, and the CSV dialect."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from fitd.data.output.writers import Dialect
from fitd.data.parsing.json_values import json_text
from fitd.data.parsing.names import match_names
from fitd.errors import InvalidInput, quoted, suggestion
from fitd.specs.base import Label
from fitd.specs.dataset import DecimalMark

if TYPE_CHECKING:  # The app imports this module, and must not load Arrow.
    from fitd.data.readers.base import Batch, TableReader


def names_to_keep(keep: Sequence[str], present: Sequence[str]) -> list[str]:
    if "*" in keep:
        return list(present)
    matched = match_names(keep, present)
    for name in keep:
        if name not in matched:
            hint = suggestion(name, present) if present else "the input has none to keep."
            raise InvalidInput(f"`keep` names the unknown column {quoted(name)}; {hint}", loc=["keep"])
    return list(dict.fromkeys(matched[name] for name in keep))


def passthrough_value(cell: object) -> Label | None:
    return cell if cell is None or isinstance(cell, str | int | float) else json_text(cell)


def dialect_of(reader: "TableReader", file_decimal: DecimalMark | None) -> Dialect:
    """The input's dialect. If it shows no decimal mark, semicolons between its cells imply the decimal comma."""
    delimiter = reader.delimiter or ","
    decimal = file_decimal or ("," if delimiter == ";" else ".")
    if reader.delimiter is None and decimal == ",":
        delimiter = ";"
    return Dialect(delimiter, decimal, bom=not reader.is_plain_utf8)


def passthrough_cells(batch: "Batch", name: str, decimal: DecimalMark, *, for_sheet: bool) -> Sequence[Label | None]:
    """The cells as they were written. For a workbook, a column of bare numbers is written as numbers."""
    cells = batch.columns.get(name)
    if cells is None:
        return [None] * batch.rows
    if for_sheet and (numbers := cells.bare_numbers(decimal)) is not None:
        return numbers
    return cells.values() if cells.arrays is None else list(map(passthrough_value, cells.values()))
