"""Appending rows, and downloading a table. One upload of all the rows is the reference."""

import hashlib
import io
from contextlib import closing
from itertools import count, pairwise
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from fitd.data.table import Table, utc_twin
from fitd.errors import InvalidInput
from fitd.runtime.settings import Settings
from fitd.specs.dataset import DatasetOptions
from fitd.store import cache
from fitd.store.database.migrate import migrate
from fitd.store.resources import datasets
from fitd.store.resources.ownership import LOCAL
from fitd_app.tasks import TaskContext, housekeeping, uploads
from tests.formats.make import photo, photos
from tests.store.samples import read

NEW = uploads.NewDataset(LOCAL, True, None)


class Store:
    def __init__(self, folder):
        self.context = TaskContext(Settings(data_dir=folder / "data", database_url=None), 0)
        self.db, self._folders = self.context.db, (folder / str(number) for number in count())
        migrate(self.db)

    def _saved(self, content):
        (folder := next(self._folders)).mkdir()
        (folder / "body").write_bytes(content.encode() if isinstance(content, str) else content)
        return folder / "body"

    def upload(self, content, name=None, **options):
        made = uploads.dataset_from_file(self.context, NEW, self._saved(content), "a", name, DatasetOptions(**options))
        return read(self.db, datasets.get, made)

    def append(self, ref, content, filename="b", **options):
        made = uploads.append_rows(self.context, NEW, ref, self._saved(content), filename, DatasetOptions(**options))
        return read(self.db, datasets.get, made)

    def table(self, dataset):
        return Table(cache.table(self.db, dataset.id), dataset)

    def rows(self, dataset):
        return self.table(dataset).rows(0, dataset.rows)

    def download(self, dataset, format, offset=0, limit=None):
        housekeeping.write_rows(self.context, dataset.id, format, offset, limit, path := self._saved(b""))
        return path.read_bytes()


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path)
    with closing(store.db):
        yield store


def orders(rows, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "order_id": np.arange(rows) * 7 + 1000,
            "day": (np.datetime64("2024-01-01") + random.integers(0, 400, rows)).astype(str),
            "zip": random.choice(["00501", "02134", "10115"], rows),
            "kind": random.choice(["New", "new", "Used", "Écrasé"], rows, p=[0.6, 0.05, 0.25, 0.1]),
            "paid": random.random(rows) < 0.5,
            "items": pd.array(random.integers(1, 9, rows), "Int64"),
            "price": np.where(random.random(rows) < 0.05, -9999, random.uniform(5, 90, rows).round(2)),
            "remark": [f"note {at} of {seed}" for at in range(rows)],
        }
    )
    return frame.assign(**{name: frame[name].mask(random.random(rows) < 0.1) for name in ("day", "kind", "items")})


@pytest.mark.parametrize("seed", range(4))
def test_appending_in_any_format_and_column_order_equals_one_upload(store, seed):
    frame, random = orders(500, seed), np.random.default_rng(seed)
    whole, cuts = (
        store.upload(frame.to_csv(index=False)),
        [150, 151, *sorted(random.choice(range(160, 490), 2, False)), 500],
    )
    grown = store.upload(frame[:150].to_csv(index=False), "orders")
    writers = [
        lambda part: part.to_csv(index=False),
        lambda part: part.to_csv(index=False, sep=";", decimal=","),
        lambda part: part.to_parquet(index=False),
        lambda part: part.to_json(orient="records"),
    ]
    for at, (start, end) in enumerate(pairwise(cuts)):
        grown = store.append("orders", writers[(at + seed) % 4](frame[start:end][random.permutation(frame.columns)]))
    assert (grown.version, grown.rows) == (5, 500)
    assert store.rows(grown) == store.rows(whole)
    for got, expected in zip(grown.columns, whole.columns, strict=True):
        assert got.mean == pytest.approx(expected.mean)
        assert got.model_dump(exclude={"mean"}) == expected.model_dump(exclude={"mean"})
    assert [note.column for note in grown.notes if note.code == "no_data_code"] == ["price"]


def test_new_rows_are_read_with_the_datasets_types(store):
    first = store.upload("zip;day;size\n00501;31/01/2024;1.234,5\n10115;28/02/2024;2,5\n", "t")
    content = "Size;ZIP;day\n1.500;501;01/02/2024\n"
    second = store.append("t", content, "more.csv")
    assert store.rows(second)[-1] == {"zip": "00501", "day": "2024-02-01", "size": 1500}
    assert (second.sha256, second.filename) == (hashlib.sha256(content.encode()).hexdigest(), "more.csv")
    third = store.append("t", '{"rows": [{"zip": 7, "day": null, "size": 1.5}]}', None)
    assert (store.rows(third)[-1], third.filename) == ({"zip": "00007", "day": None, "size": 1.5}, None)
    assert len(store.rows(first)) == 2


@pytest.mark.parametrize(
    ("content", "options", "why"),
    [
        ("x\n1\n2\n", {}, "lacks the column 'price'"),
        ("x,prize\n1,2\n", {}, "is 'prize' meant to be 'price'"),
        ("x,price,extra\n1,2,3\n", {}, "no column 'extra'"),
        ("x,price\n1,cheap\n2,dear\n", {}, "must be of type number"),
        ("x,price\n", {}, "no rows"),
        ("x,price\n1,2\n", {"types": {"x": "category"}}, "fixed as a number"),
        ("x,price\n1,2\n", {"like": "t"}, "leave out `like`"),
    ],
)
def test_rows_that_do_not_fit_make_no_version(store, content, options, why):
    first = store.upload("x,price\n1,2.5\n2,3.5\n", "t")
    with pytest.raises(InvalidInput, match=why):
        store.append("t", content, **options)
    assert read(store.db, datasets.get, "t") == first


def test_a_counter_that_starts_again_is_no_feature_and_an_id_that_recurs_is_no_identifier(store):
    month = pd.DataFrame({"row": range(30), "customer_id": np.arange(30) * 3 + 500, "y": np.arange(30) % 4})
    assert [one.role for one in store.upload(month.to_csv(index=False), "t").columns] == ["counter", "identifier", None]
    assert [one.role for one in store.append("t", month.to_csv(index=False)).columns] == ["counter", None, None]


@pytest.mark.parametrize("order", [1, -1])
def test_times_with_and_without_zones_join(store, order):
    first, second = ["at\n2024-01-01T12:00:00\n", "at\n2024-01-01T12:00:00+02:00\n"][::order]
    store.upload(first, "t")
    grown = store.append("t", second)
    (column,) = grown.columns
    in_utc = store.table(grown).read([utc_twin(column).model_copy(update={"name": "at"})])["at"]
    assert (store.table(grown).read([column])["at"] - in_utc).tolist() == [0, 7200][::order]


def test_photos_of_another_size_are_appended_at_the_datasets_size(store):
    first = store.upload(photos(), "t")
    with ZipFile(more := io.BytesIO(), "w") as archive:
        archive.writestr("green/1.png", photo(99))
    grown = store.append("t", more.getvalue())
    assert [(one.name, one.shape) for one in grown.columns] == [(one.name, one.shape) for one in first.columns]
    last = pq.read_table(io.BytesIO(store.download(grown, "parquet", offset=20))).to_pylist()
    ((picture, label),) = [(np.array(row["image"]), row["label"]) for row in last]
    assert (picture[len(picture) // 2, 0].tolist(), label) == ([40, 40, 101], "green")


def test_a_sample_of_many_small_appends_is_as_large_as_asked(store):
    store.upload("x\n" + "0.5\n" * 6, "t")
    for _ in range(12):
        grown = store.append("t", "x\n1.5\n2.5\n")
    sizes = [len(store.table(grown).sample(grown.columns, rows)["x"]) for rows in (1, 24, 30, 10**9)]
    assert sizes == [18, 24, 30, 30]


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_a_download_uploads_as_the_same_table(store, format):
    frame = orders(300, 0).assign(at="1969-12-31T23:59:58.25", large=2.0**60, grid=[[[1, 2], [3, 400]]] * 299 + [None])
    store.upload(frame[:200].to_json(orient="records"), "t")
    grown = store.append("t", frame[200:].to_json(orient="records"))
    again = store.upload(store.download(grown, format), like="t")
    expected = store.rows(grown)
    assert store.rows(again) == expected
    assert store.rows(store.upload(store.download(grown, format, 190, 20), like="t")) == expected[190:210]


def test_other_programs_read_the_downloads(store):
    dataset = store.upload("n,x,word,day,ok\n1,0.1,=1+1,2024-01-31,true\n,,,,\n3,,b,,\n,2.5,,2024-02-01,false\n")
    text = store.download(dataset, "csv").decode("utf-8-sig")
    assert text == "n,x,word,day,ok\r\n1,0.1,'=1+1,2024-01-31,true\r\n3,,b,,\r\n,2.5,,2024-02-01,false\r\n"
    table = pq.read_table(io.BytesIO(store.download(dataset, "parquet")))
    assert list(map(str, table.schema.types)) == ["int64", "double", "string", "timestamp[us]", "bool"]
    assert table.to_pylist()[0] == {"n": 1, "x": 0.1, "word": "=1+1", "day": pd.Timestamp("2024-01-31"), "ok": True}
    assert pq.read_table(io.BytesIO(store.download(dataset, "parquet", offset=9))).num_rows == 0
