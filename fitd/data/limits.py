"""The stated limits on what is read. docs/data.md lists them."""

from fitd.errors import TooLarge
from fitd.specs.base import MAX_COLUMNS

MIB = 1 << 20
GIB = 1 << 30

UPLOAD_BYTES = 4 * GIB
UNPACKED_BYTES = 8 * GIB  # of a gzip, zip, npz or Parquet file, and of all the pictures in a zip
WORKBOOK_BYTES = 1 * GIB  # unpacked
WORKBOOK_TEXT_BYTES = 128 * MIB  # its parts other than sheets, which are held in memory
MERGED_CELLS = 1_000_000  # ranges of them, in a sheet
JSON_BYTES = 128 * MIB  # one document; JSON Lines are streamed
ROW_BYTES = 16 * MIB
FORTRAN_BYTES = 512 * MIB  # an array that is stored by column, and so is held whole
COLUMNS = MAX_COLUMNS
CELLS = 4_000_000_000  # rows × columns, empty cells included
ARCHIVE_FILES = 500_000
IMAGE_BYTES = 256 * MIB
IMAGE_PIXELS = 80_000_000
PAGE_CELLS = 5_000_000  # one page of a dataset's rows, array elements included
PAGE_TEXT_BYTES = 64 * MIB  # the column names and text in it
EVALUATED_VALUES = 100_000_000  # rows × classes or targets, which an evaluation holds in memory
EXPLAINED_ROWS = 100_000  # in one request


def check_bytes(what: str, size: int, limit: int) -> None:
    if size > limit:
        shown = f"{limit // GIB} GiB" if limit >= GIB else f"{limit // MIB} MiB"
        raise TooLarge(f"{what} is larger than the limit of {shown}.")


def check_count(what: str, count: int, limit: int) -> None:
    if count > limit:
        raise TooLarge(f"The file has more than the limit of {limit:,} {what}.")


def unpacked_bytes(packed: int) -> int:
    """So that a small file cannot keep the service busy for long."""
    return min(UNPACKED_BYTES, max(GIB, 200 * packed))


def decoded_pixels(packed: int) -> int:
    """Of all the pictures in a zip of this many bytes. Photos have about 10 for a byte, and scanned pages 300."""
    return max(100_000_000, 2_000 * packed)


def cell_pixels(packed: int) -> int:
    """The same for one picture in a cell, of which a request can hold thousands."""
    return max(1_000_000, 2_000 * packed)


def check_fill(cells: int, filled: int) -> None:
    """Empty cells cost a file nothing, and a table as much as any other."""
    if cells > 2_000_000 and filled * 1000 < cells:
        raise TooLarge("Fewer than 1 in 1,000 of the table's cells are filled, which is the limit for a large table.")


def check_request_values(values: int, body_bytes: int, *, has_pictures: bool = False) -> None:
    """A JSON or tensor request is held whole. A value that it spells takes a byte at least, and a missing one none.

    Picture files hold ten pixels or more in a byte, so they get room for some 250 photos.
    """
    if values > (most := (40_000_000 if has_pictures else 8_000_000) + body_bytes):
        raise TooLarge(
            f"The rows stand for {values:,} values, missing ones included, and the limit for a request of this size "
            f"is {most:,}; send fewer rows at a time."
        )


def check_missing_arrays(missing: int, given: int) -> None:
    """Both count array elements. A missing array costs a file a byte or two, and a table as much as any other."""
    if missing > 16_000_000 + 100 * given:
        raise TooLarge("Over 99 in 100 arrays are missing in a long run of rows; leave those rows out.")


def check_explained_rows(rows: int) -> None:
    if rows > EXPLAINED_ROWS:
        raise TooLarge(f"One request explains at most {EXPLAINED_ROWS:,} rows; send fewer at a time.")


def check_answer_values(values: int, body_bytes: int) -> None:
    """A row of two bytes can ask for thousands of probabilities."""
    if values > (most := max(100_000_000, 4 * body_bytes)):
        raise TooLarge(
            f"The answer would hold more than {most:,} values, the limit for a request of this size; "
            "send fewer rows at a time."
        )
