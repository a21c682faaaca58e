"""Zip files, which hold workbooks, arrays or pictures."""

from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from fitd.data import limits
from fitd.data.parsing.damage import refusing_damage
from fitd.errors import FitdError, UnsupportedFile

_SYSTEM_NAMES = {"__macosx", "thumbs.db", "desktop.ini"}


def open_archive(path: Path) -> ZipFile:
    """ZipFile never gives more of a member than its declared size, so the declared sizes can be trusted."""
    with refusing_damage("The zip file"):
        archive = ZipFile(path)
    try:
        members = archive.infolist()
        limits.check_count("files", len(members), limits.ARCHIVE_FILES)
        unpacked = sum(member.file_size for member in members)
        limits.check_bytes("The unpacked file", unpacked, limits.unpacked_bytes(path.stat().st_size))
        if any(member.flag_bits & 1 for member in members):
            raise UnsupportedFile("The zip file has a password; make it again without one.")
        # The other methods unpack a whole block at once, however large it turns out to be.
        if any(member.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for member in members):
            raise UnsupportedFile("The zip file uses an unusual compression method; make it again with Deflate.")
    except FitdError:
        archive.close()
        raise
    return archive


def parts_of(name: str) -> list[str]:
    return [part for part in name.replace("\\", "/").split("/") if part not in ("", ".")]


def is_ignored_member(name: str) -> bool:
    """A folder, a hidden file, or one that the operating system added."""
    parts = parts_of(name)
    return (
        not parts
        or name.endswith(("/", "\\"))
        or any(part[0] == "." or part.lower() in _SYSTEM_NAMES for part in parts)
    )
