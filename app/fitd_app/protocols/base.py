"""Values that come without names, in the order of the model's features."""

from math import prod

from fitd.columns import Array
from fitd.errors import InvalidInput, listed
from fitd.specs.dataset import ColumnSchema


def by_position(schemas: list[ColumnSchema], values: Array) -> dict[str, Array]:
    """`values` is [rows, cells], where an array feature takes a cell for each element; or a lone feature's column."""
    if len(schemas) == 1 and (values.ndim == 1 or schemas[0].type == "array"):
        return {schemas[0].name: values}
    widths = [prod(schema.shape or ()) for schema in schemas]
    if values.shape[1:] != (sum(widths),):
        names = listed((schema.name for schema in schemas), 12)
        raise InvalidInput(
            f"Values without column names need the shape [rows, {sum(widths)}], for {names} in that order, "
            f"and these have {list(values.shape)}."
        )
    columns, start = {}, 0
    for schema, width in zip(schemas, widths, strict=True):
        columns[schema.name] = values[:, start : start + width] if schema.type == "array" else values[:, start]
        start += width
    return columns
