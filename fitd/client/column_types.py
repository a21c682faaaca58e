"""The types that a frame declares. Apart from `tables`, as these imports are slow and only an upload needs them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fitd.client.tables import Columns
from fitd.data.inference.profile import text_role
from fitd.specs.dataset import Column, ColumnType

_ISO_DATE = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d[\d:.]*(Z|[+-]\d\d:?\d\d)?)?$"
_EXAMPLES = 200


def declared_types(columns: Columns) -> dict[str, ColumnType]:
    """These override what its cells look like.

    Categoricals are categories, and "10001" stays a string. ISO dates lose nothing by being read as dates.
    """
    types: dict[str, ColumnType] = {}
    for name, values in columns.items():
        if isinstance(values, np.ndarray) or values.null_count == len(values):
            continue
        if pa.types.is_dictionary(values.type):
            types[name] = "category"
        elif values.type in (pa.string(), pa.large_string()):
            levels, present = pc.unique(values).drop_null(), len(values) - values.null_count
            if not (_are_dates(levels[:_EXAMPLES]) and _are_dates(levels)):
                column = Column(name=name, type="category", missing=values.null_count, distinct=len(levels))
                is_text, _ = text_role(column, present, levels[:_EXAMPLES].to_pylist())
                types[name] = "text" if is_text else "category"
    return types


def _are_dates(levels: pa.Array) -> bool:
    return bool(pc.all(pc.match_substring_regex(levels, _ISO_DATE)).as_py())
