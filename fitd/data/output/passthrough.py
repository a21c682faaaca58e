"""What a table of predictions copies from its input: the columns that `keep` names, and the CSV dialect."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from fitd.data.output.writers import Dialect
from fitd.data.parsing.json_values import json_text
from fitd.data.parsing.names import bind
from fitd.errors import InvalidInput, quoted, suggestion
from fitd.specs.base import Label
from fitd.specs.dataset import DecimalMark

if TYPE_CHECKING:  # The app imports this module, and must not load Arrow.
    from fitd.data.readers.base import Batch, TableReader


def names_to_keep(keep: Sequence[str], present: Sequence[str]) -> list[str]:
    if "*" in keep:
        return list(present)
    bound = bind(keep, present)
    for name in keep:
        if name not in bound:
            hint = suggestion(name, present) if present else "the input has none to keep."
            raise InvalidInput(f"`keep` names the unknown column {quoted(name)}; {hint}", loc=["keep"])
    return list(dict.fromkeys(bound[name] for name in keep))


def passthrough_value(cell: object) -> Label | None:
    return cell if cell is None or isinstance(cell, str | int | float) else json_text(cell)


def dialect_of(source: "TableReader", file_decimal: DecimalMark | None) -> Dialect:
    """Semicolons without any decimals come from a spreadsheet that uses the decimal comma."""
    delimiter = source.delimiter or ","
    decimal = file_decimal or ("," if delimiter == ";" else ".")
    if source.delimiter is None and decimal == ",":
        delimiter = ";"
    return Dialect(delimiter, decimal, bom=not source.is_plain_utf8)


def passthrough_cells(batch: "Batch", name: str, decimal: DecimalMark, *, for_sheet: bool) -> Sequence[Label | None]:
    """As written; in a sheet, though, a column of bare numbers is numbers."""
    cells = batch.columns.get(name)
    if cells is None:
        return [None] * batch.rows
    if for_sheet and (numbers := cells.bare_numbers(decimal)) is not None:
        return numbers
    return cells.values() if cells.arrays is None else list(map(passthrough_value, cells.values()))
