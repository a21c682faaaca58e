from functools import partial

import pytest

from tests.data.files import upload_to


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("data")


@pytest.fixture(scope="module")
def upload(folder):
    return partial(upload_to, folder)


@pytest.fixture
def small_batches(monkeypatch):
    """So that a few hundred rows are many batches."""
    monkeypatch.setattr("fitd.data.readers.delimited._BLOCK_BYTES", 600)
    monkeypatch.setattr("fitd.data.readers.delimited._WIDE_BLOCK_BYTES", 600)
    monkeypatch.setattr("fitd.data.readers.json.BATCH_CELLS", 64)
