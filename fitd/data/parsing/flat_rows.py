"""The usual prediction request, `{"rows": [{column: single value}]}`, read without making a dictionary of each row."""

import re
import struct
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from fitd.columns import Columns
from fitd.data.parsing.requests import read_cells
from fitd.data.parsing.values import CellReader
from fitd.specs.dataset import ColumnSchema

_MAX_COLUMNS = 256  # msgspec searches them in turn for each key that is out of order.
_ESCAPED = re.compile(r'["\\\x00-\x1f]')  # It takes no name that JSON must escape.


class FlatRows:
    """Gives the columns that `RowParser` would, in about half the time. Any other body is left to `RowParser`.

    A column that the model does not use is only skipped, so no depth or length of number is too much there.
    """

    def __init__(self, schemas: Sequence[ColumnSchema]) -> None:
        self._readers = sorted(map(CellReader, schemas), key=lambda one: not one.takes_floats)  # RowParser's order
        self._decoder = None
        if len(schemas) <= _MAX_COLUMNS and not any(one.shape or _ESCAPED.search(one.name) for one in schemas):
            fields: list[Any] = [
                (f"cell_{at}", _cell_type(reader), msgspec.field(name=reader.schema.name))
                for at, reader in enumerate(self._readers)
            ]
            row: Any = msgspec.defstruct("Row", fields, gc=False)
            request: Any = msgspec.defstruct("Request", [("rows", list[row])], forbid_unknown_fields=True)
            self._decoder = msgspec.json.Decoder(request)

    def decode(self, body: bytes) -> list[msgspec.Struct]:
        """Empty unless the body has this form."""
        try:
            if not body.isascii():
                body.decode()  # msgspec does not check the text that it skips.
            return self._decoder.decode(body).rows if self._decoder else []
        except (ValueError, RecursionError):
            return []

    def columns(self, rows: list[msgspec.Struct]) -> Columns:
        pack, columns = struct.Struct(f"{len(rows)}d").pack, Columns()
        for reader, cells in zip(self._readers, zip(*map(msgspec.structs.astuple, rows), strict=True), strict=True):
            if reader.takes_floats and not (reader.missing_numbers and set(cells) & set(reader.missing_numbers)):
                try:
                    columns[reader.schema.name] = np.frombuffer(pack(*cells))
                    continue
                except struct.error:  # a null or a text
                    pass
            columns[reader.schema.name] = read_cells(reader, cells)
        return columns


def _cell_type(reader: CellReader) -> object:
    return float | str | None if reader.takes_floats else int | float | str | bool | None
