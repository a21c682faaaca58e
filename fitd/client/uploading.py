"""Upload a file, frame, array or list of rows as a dataset."""

import io
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from fitd.client import replies
from fitd.client.connection import Connection, Form, new_key, path
from fitd.client.files import file_form, option_fields
from fitd.client.resources import Datasets, deleted_if_refused, ref_of
from fitd.client.specs import column_name
from fitd.errors import InvalidInput, NotFound, quoted
from fitd.specs.dataset import Dataset

TARGET = "y"


def is_file(data: object) -> bool:
    if isinstance(data, io.TextIOBase):
        raise InvalidInput("The file is open as text; give its path, or open it with 'rb'.")
    return isinstance(data, str | os.PathLike | io.IOBase)


def is_rows(data: object) -> bool:
    return isinstance(data, list | tuple) and (not data or isinstance(data[0], Mapping))


def upload(
    connection: Connection, data: Any, y: Any, name: str | None, replace: bool, options: Mapping[str, Any]
) -> tuple[replies.Dataset, list[str]]:
    """The dataset, and the names of the columns that `y` became."""
    if isinstance(like := options.get("like"), Dataset):
        options = {**options, "like": like.id}
    with _dataset_form(data, y, name, options, has_types="like" in options) as (form, targets):
        made = connection.send("POST", path("datasets"), form, query={"replace": replace}, key=new_key())
    return replies.Dataset.model_validate_json(made.content), targets


def append(
    connection: Connection, dataset: str | Dataset, data: Any, y: Any, options: Mapping[str, Any]
) -> replies.Dataset:
    with _dataset_form(data, y, None, options, has_types=True) as (form, _):
        made = connection.send("POST", path("datasets", ref_of(dataset), "rows"), form, key=new_key())
    return replies.Dataset.model_validate_json(made.content)


@contextmanager
def training_data(connection: Connection, data: Any, target: Any) -> Iterator[dict[str, Any]]:
    """The `dataset` and `target` of a spec. A string is a path or a dataset's name."""
    names = _target_names(data, target)
    if _is_dataset(connection, data):
        if names is None:
            raise InvalidInput("A dataset holds its own target; give that column's name in place of its values.")
        yield {"dataset": ref_of(data), "target": names}
        return
    dataset, added = upload(connection, data, target if names is None else None, None, False, {})
    with deleted_if_refused(Datasets(connection), dataset):
        yield {"dataset": dataset.id, "target": names or (added[0] if len(added) == 1 else added)}


@contextmanager
def scored_data(connection: Connection, model: str, data: Any, options: Mapping[str, Any]) -> Iterator[str | None]:
    """A dataset's ref, or None. Other data is kept only meanwhile, and is read as the model's own dataset was."""
    if data is None or _is_dataset(connection, data):
        if options:
            raise InvalidInput(f"`{next(iter(options))}` is no option here; those for reading go with a file.")
        yield None if data is None else ref_of(data)
        return
    datasets = Datasets(connection)
    if trained_on := connection.get(path("models", model))["dataset"]:
        with suppress(NotFound):
            options = {"like": datasets.get(trained_on), **options}
    uploaded, _ = upload(connection, data, None, None, False, options)
    try:
        yield uploaded.id
    finally:
        datasets.delete(uploaded)


def _is_dataset(connection: Connection, data: Any) -> bool:
    return isinstance(data, Dataset) or (isinstance(data, str) and not _is_path(connection, data))


def _is_path(connection: Connection, text: str) -> bool:
    """If it has a slash or names a file, or names a folder and no dataset."""
    if "/" in text or not text or not Path(text).is_dir():
        return "/" in text or Path(text).is_file()
    try:
        return text in (".", "..") or not connection.get(path("datasets", text))
    except NotFound:
        return True


def _target_names(data: Any, target: Any) -> str | list[str] | None:
    """None if `target` holds the values."""
    if isinstance(target, str) or not hasattr(target, "__len__"):
        return str(target)
    if not isinstance(target, list | tuple):
        return None
    if isinstance(data, Dataset) or is_file(data):
        return list(map(column_name, target))
    from fitd.client.tables import named_columns

    columns, names = named_columns(data), list(map(column_name, target))
    rows = len(next(iter(columns.values()), ()))
    known = [name in columns for name in names]
    return names if all(known) or (any(known) and len(names) != rows) else None


@contextmanager
def _dataset_form(
    data: Any, y: Any, name: str | None, options: Mapping[str, Any], *, has_types: bool
) -> Iterator[tuple[Form, list[str]]]:
    """`has_types`: they come from another dataset, so a frame's own are not sent."""
    fields = {} if name is None else {"name": name}
    if is_file(data):
        if y is not None:
            raise InvalidInput("A file holds its own target; give that column's name in place of its values.")
        with file_form(data, fields | option_fields(options)) as form:
            yield form, []
        return
    # Imported here, so that sending a file loads neither NumPy nor Arrow.
    from fitd.client import column_types, tables

    named = tables.named_columns(data)
    targets = {} if y is None else _targets(y)
    if shared := sorted(named.keys() & targets.keys()):
        raise InvalidInput(f"The inputs already have a column {quoted(shared[0])}; drop it, or name it as the target.")
    columns = tables.convert(named | targets)
    types = {} if has_types or is_rows(data) else column_types.declared_types(columns)
    types |= {column_name(column): kind for column, kind in options.get("types", {}).items()}
    with tables.table_form(columns, fields | option_fields({**options, "types": types})) as form:
        yield form, list(targets)


def _targets(y: Any) -> dict[str, Any]:
    from fitd.client import tables

    if tables.has_names(y):
        return tables.named_columns(y, index=False)
    if hasattr(y, "name"):  # a series
        return tables.named_columns({y.name if isinstance(y.name, str) and y.name.strip() else TARGET: y})
    array = tables.as_array(y)
    if array.ndim == 2 and array.shape[1] > 1:
        return {f"{TARGET}{at}": values for at, values in enumerate(array.T)}
    return {TARGET: array}
