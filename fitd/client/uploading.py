"""Whatever holds data, as an upload."""

import io
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from fitd.client.connection import Form
from fitd.client.files import form_of, option_fields
from fitd.client.specs import column_name
from fitd.errors import InvalidInput, quoted

TARGET = "y"


def is_file(data: object) -> bool:
    if isinstance(data, io.TextIOBase):
        raise InvalidInput("The file is open as text; give its path, or open it with 'rb'.")
    return isinstance(data, str | os.PathLike | io.IOBase)


def is_rows(data: object) -> bool:
    return isinstance(data, list | tuple) and (not data or isinstance(data[0], Mapping))


@contextmanager
def dataset_form(data: Any, y: Any, name: str | None, options: Mapping[str, Any]) -> Iterator[tuple[Form, list[str]]]:
    """The form, and the names of the columns that `y` became."""
    fields = {} if name is None else {"name": name}
    if is_file(data):
        if y is not None:
            raise InvalidInput("A file holds its own target; give that column's name in place of its values.")
        with form_of(data, fields | option_fields(options)) as form:
            yield form, []
        return
    # Imported here, so that sending a file loads neither NumPy nor Arrow.
    from fitd.client import declared, packing, tables

    named = tables.named_columns(data)
    targets = {} if y is None else _targets(y)
    if shared := sorted(named.keys() & targets.keys()):
        raise InvalidInput(f"The inputs already have a column {quoted(shared[0])}; drop it, or name it as the target.")
    columns = tables.convert(named | targets)
    types = {} if "like" in options or is_rows(data) else declared.declared_types(columns)
    types |= {column_name(column): kind for column, kind in options.get("types", {}).items()}
    with packing.as_form(columns, fields | option_fields({**options, "types": types})) as form:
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
