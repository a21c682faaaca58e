"""A model or a dataset's rows, put to work."""

from pathlib import Path

import orjson

from fitd.data.table import Table
from fitd.errors import Conflict, NotFound
from fitd.model import evaluation
from fitd.model import importance as permutation
from fitd.specs.base import Notice
from fitd.specs.dataset import DatasetOptions
from fitd.specs.metrics import Scores
from fitd.specs.model import Importance
from fitd.store import cache
from fitd.store.resources import datasets, models
from fitd_app.prediction import files
from fitd_app.prediction.cache import Library
from fitd_app.protocols.native import Skin, request_rows


def rows(library: Library, dataset_ref: str, offset: int, limit: int) -> bytes:
    with library.db.read() as connection:
        dataset = datasets.get(connection, dataset_ref)
    return orjson.dumps({"rows": Table(cache.table(library.db, dataset.id), dataset).rows(offset, limit)})


def answer_file(
    library: Library,
    model_id: str,
    source: Path,
    filename: str,
    options: DatasetOptions,
    wanted: files.Wanted,
    answer: Path,
) -> list[Notice]:
    model = library.load(model_id).model
    return files.answer_file(model, model_id, source, filename, options, wanted, answer)


def answer_rows(library: Library, model_id: str, body: Path, wanted: files.Wanted, answer: Path) -> list[Notice]:
    model = library.load(model_id).model
    return files.answer_rows(model, model_id, request_rows(body.read_bytes()), wanted, answer)


def answer_body(library: Library, model_id: str, skin: Skin, body: Path, answer: Path) -> dict[str, str]:
    content, headers = skin(library.load(model_id), body.read_bytes())
    answer.write_bytes(content)
    return headers


def evaluate(library: Library, model_ref: str, dataset_ref: str) -> Scores:
    with library.db.read() as connection:
        model_id, dataset = models.resolve(connection, model_ref), datasets.get(connection, dataset_ref)
    return evaluation.evaluate(library.load(model_id).model, dataset, cache.table(library.db, dataset.id))


def importance(library: Library, model_id: str) -> Importance:
    """As stored with the model; the first call computes it."""
    with library.db.read() as connection:
        if stored := models.importance(connection, model_id):
            return Importance.model_validate(stored)
        dataset_id = models.get(connection, model_id).dataset
    try:
        with library.db.read() as connection:
            dataset = datasets.get(connection, dataset_id or "")
        table = cache.table(library.db, dataset.id)
    except NotFound:
        cause = f"its dataset {dataset_id} was deleted" if dataset_id else "it was imported without its dataset"
        raise Conflict(f"The importance of {model_id} cannot be computed: {cause}.", code="dataset_gone") from None
    computed = permutation.importance(library.load(model_id).model, dataset, table)
    with library.db.write() as connection:
        models.keep_importance(connection, model_id, computed)
    return computed
