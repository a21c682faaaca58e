"""Uploads without the service around them, and small files of each format."""

import io
import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from fitd.data.ingest import ingest
from fitd.data.table import Table
from fitd.specs.dataset import DatasetOptions, Profile


@dataclass
class Upload:
    profile: Profile
    path: Path

    @property
    def table(self):
        return Table(self.path, self.profile)

    @property
    def cells(self):
        rows = self.table.rows(0, self.profile.rows)
        return {column.name: [row[column.name] for row in rows] for column in self.profile.columns}

    @property
    def types(self):
        return {column.name: column.type for column in self.profile.columns}

    @property
    def notes(self):
        return {note.code: note.message for note in self.profile.notes}

    def __getitem__(self, name):
        return next(column for column in self.profile.columns if column.name == name)


def saved(folder, content):
    """Bytes, text, or a value to write as JSON."""
    content = content if isinstance(content, bytes | str) else json.dumps(content)
    path = Path(folder) / uuid4().hex
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def upload_to(folder, content, filename="data", like=None, **options):
    table = Path(folder) / uuid4().hex
    columns = like and like.profile.columns
    return Upload(ingest(saved(folder, content), filename, table, DatasetOptions(**options), columns), table)


def column_of(*cells):
    """The cells as the column `v` of a tab-separated file, beside a column that says nothing of the spelling."""
    return "v\tn\n" + "".join(f"{cell}\t{at}\n" for at, cell in enumerate(cells))


def _bytes_of(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def npz(**arrays):
    return _bytes_of(lambda file: np.savez_compressed(file, **arrays))


def parquet(**columns):
    return _bytes_of(lambda file: pq.write_table(pa.table(columns), file))


def picture(pixels, kind="PNG", **options):
    return _bytes_of(lambda file: Image.fromarray(np.asarray(pixels)).save(file, kind, **options))


def filled(value, *shape):
    return np.full(shape, value, np.uint8)


def zipped(files):
    def write(file):
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)

    return _bytes_of(write)


def workbook(formats=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for letter, style in (formats or {}).items():
            for cell in sheet[letter]:
                cell.number_format = style
    return _bytes_of(book.save)
