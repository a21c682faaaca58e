"""The stated limits on what is read. docs/data.md lists them."""

from fitd.errors import TooLarge

MIB = 1 << 20
GIB = 1 << 30

UPLOAD_BYTES = 4 * GIB
UNPACKED_BYTES = 8 * GIB  # of a gzip, zip, npz or Parquet file, and of all the pictures in a zip
WORKBOOK_BYTES = 1 * GIB  # unpacked
WORKBOOK_TEXT_BYTES = 128 * MIB  # its parts other than sheets, which are held in memory
JSON_BYTES = 128 * MIB  # one document; JSON Lines are streamed
ROW_BYTES = 16 * MIB
COLUMNS = 32_768
CELLS = 4_000_000_000  # rows × columns, empty cells included
ARCHIVE_FILES = 500_000
IMAGE_PIXELS = 80_000_000
PAGE_CELLS = 5_000_000  # one page of a dataset's rows, array elements included


def check_bytes(what: str, size: int, limit: int) -> None:
    if size > limit:
        shown = f"{limit // GIB} GiB" if limit >= GIB else f"{limit // MIB} MiB"
        raise TooLarge(f"{what} is larger than the limit of {shown}.")


def check_count(what: str, count: int, limit: int) -> None:
    if count > limit:
        raise TooLarge(f"The file has more than the limit of {limit:,} {what}.")
