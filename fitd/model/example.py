"""A request that a model accepts. It is made of typical values, as whoever may predict can read it."""

from typing import Any

import numpy as np

from fitd.data.parsing.values import as_value
from fitd.encoding.calendar import DAY_SECONDS
from fitd.encoding.features import Category, Elements, Number
from fitd.model.description import Description


def example_row(description: Description) -> dict[str, Any]:
    schemas = {schema.name: schema for schema in description.features}
    row: dict[str, Any] = {}
    for encoding in description.encodings:
        schema = schemas[encoding.name]
        match encoding:
            case Number(part="days"):
                row[schema.name] = as_value(schema, round(encoding.fill) * DAY_SECONDS)
            case Number(part=None):
                row[schema.name] = as_value(schema, encoding.fill)
            case Category():
                row[schema.name] = None if encoding.commonest is None else as_value(schema, encoding.commonest)
            case Elements():
                fill = np.resize(encoding.fill, encoding.shape)
                row[schema.name] = (fill.round().astype(int) if schema.reading.white == 255 else fill.round(4)).tolist()
    return row
