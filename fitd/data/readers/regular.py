"""The quick way to split delimited text, where every row has the right length."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fitd.data.layout.block import Block
from fitd.data.parsing.cells import Cells
from fitd.data.parsing.strings import Strings, bytes_of


def split_regular(data: bytes, mark: str, width: int, line: int) -> tuple[Block, int] | None:
    """`data` follows `line` and ends with an added empty line. Gives its rows and their last line, or else None."""
    lines = count_of(data, "\n")
    if mark == " " or not mark.isascii() or lines * width > 4 * len(data):
        return None
    names = list(map(str, range(width)))
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(delimiter=mark, newlines_in_values=True, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                check_utf8=not data.isascii(),
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        return None
    columns, heights = table.combine_chunks().to_batches()[0].columns, np.ones(table.num_rows, int)
    for at, column in enumerate(columns if table.num_rows < lines else ()):
        offsets, text = bytes_of(column)
        if len(breaks := np.flatnonzero(text == ord("\n"))):
            heights += np.diff(np.searchsorted(breaks, offsets))
            columns[at] = pc.replace_substring(column, "\r\n", "\n") if b"\r" in data else column
    # A quote that is left open takes in the added line, and a lone carriage return ends a row: either makes one more.
    if heights.sum() != lines or (b'"' in data and any(map(_has_padded_quote, columns))):
        return None
    firsts = line + 1 + np.cumsum(heights) - heights
    return Block([Cells(column[:-1]) for column in columns], firsts[:-1]), line + lines - 1


def count_of(data: bytes, character: str) -> int:
    """Several times sooner than `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(character)))


def _has_padded_quote(column: Strings) -> bool:
    """Arrow takes a quote after spaces for text."""
    offsets, text = bytes_of(column)
    is_padded = len(text) > 0 and (text.take(offsets[:-1], mode="clip") == ord(" ")).any()
    return bool(is_padded and pc.any(pc.starts_with(pc.ascii_ltrim(column, " "), '"')).as_py())
