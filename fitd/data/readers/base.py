"""The interface of every reader, and the batches that it yields."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType

from fitd.columns import Array
from fitd.data.parsing.cells import Cells
from fitd.specs.base import Notice
from fitd.specs.dataset import ColumnType

BATCH_CELLS = 1 << 20
BATCH_BYTES = 8 << 20
SPLIT_COLUMN = "split"
SPLIT_NAMES = {  # by the names of folders and arrays
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
SPLIT_ORDER = ("train", "validation", "test")


def batch_rows(width: int) -> int:
    """Enough rows that the work on a column outweighs the cost of starting it."""
    return min(max(BATCH_CELLS // max(width, 1), 128), 1 << 17)


@dataclass(frozen=True)
class Batch:
    columns: dict[str, Cells]
    rows: int  # at least one
    lines: Array | None = None  # each row's line in a text file, or its row in a sheet
    first_row: int = 0  # how many rows came before, which `Converter` counts

    def place(self, row: int) -> str:
        return f"row {self.first_row + row + 1}" + ("" if self.lines is None else f" (line {self.lines[row]})")


class TableReader(ABC):
    options: Collection[str] = ()  # the format-specific options that this reader accepts
    keeps_every_row = False  # when scoring, where a skipped row would move all later answers up
    delimiter: str | None = None
    sheets: Sequence[str] = ()  # the titles in a workbook
    sheet: str | None = None  # the one that is read
    is_plain_utf8 = False  # UTF-8 without a BOM; an answer in CSV then has none either.
    types: Mapping[str, ColumnType] = MappingProxyType({})  # column types that the format fixes
    unnamed: Collection[str] = ()  # columns that are dropped if they are empty too
    split_column: str | None = None
    identifiers: Collection[str] = ()  # columns that the format says only label the rows
    picture_reading: Mapping[str, object] = MappingProxyType({})  # fields of `Reading`, if the arrays are pictures
    file_names: Sequence[str] | None = None  # of each row, when a zip of pictures is scored

    @property
    def typed_columns(self) -> Collection[str] | None:
        """Those in which the format's dates, booleans or percentages became text. None if the format is all text."""
        return None

    @abstractmethod
    def batches(self) -> Iterator[Batch]:
        """Each call starts again at the first row."""

    def notes(self) -> list[Notice]:
        """What was detected and skipped, once the batches have been read."""
        return []
