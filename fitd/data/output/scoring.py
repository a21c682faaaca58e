"""What an answer takes over from the file that it scores."""

from collections.abc import Sequence

import numpy as np

from fitd.data.output.kept import kept_value
from fitd.data.output.writers import Dialect
from fitd.data.parsing.cells import Cells
from fitd.data.parsing.numbers import plain
from fitd.data.parsing.patterns import read_numbers
from fitd.data.readers.source import Batch, Source
from fitd.data.typed import TypedFile
from fitd.specs.base import Label
from fitd.specs.dataset import DecimalMark, Reading


def dialect_of(source: Source, typed: TypedFile) -> Dialect:
    """Semicolons without any decimals come from a spreadsheet that uses the decimal comma."""
    delimiter = source.delimiter or ","
    decimal = typed.plan.decimal or ("," if delimiter == ";" else ".")
    if source.delimiter is None and decimal == ",":
        delimiter = ";"
    return Dialect(delimiter, decimal, bom=not source.is_plain_utf8)


def kept_cells(batch: Batch, name: str, decimal: DecimalMark, *, for_sheet: bool) -> Sequence[Label | None]:
    """As written; in a sheet, though, a column of bare numbers is numbers."""
    cells = batch.columns.get(name)
    if cells is None:
        return [None] * batch.rows
    if for_sheet and (numbers := _bare_numbers(cells, decimal)) is not None:
        return numbers
    return cells.values() if cells.arrays is None else list(map(kept_value, cells.values()))


def _bare_numbers(cells: Cells, decimal: DecimalMark) -> list[Label | None] | None:
    if cells.text is None or cells.numbers is not None or cells.quoted:
        return None
    if not all(
        one and not one.is_code and not one.unit and one.marks in ("", decimal) for one in cells.patterns.numerals
    ):
        return None
    numbers = read_numbers(cells.text, cells.patterns, Reading(decimal=decimal))
    if np.count_nonzero(~np.isfinite(numbers)) > cells.text.null_count:
        return None
    return [plain(number) for number in numbers.tolist()]
