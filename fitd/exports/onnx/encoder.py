"""`fitd.encoding.encoder` as a graph. Each kind of encoding gives blocks of inputs, and says where they belong."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import assert_never

import numpy as np

from fitd.data.parsing.values import CellReader
from fitd.encoding.calendar import DAY_SECONDS, EPOCH_WEEKDAY, PERIOD_DAYS, WEEKDAYS, DatePart
from fitd.encoding.features import Category, Elements, Number, width
from fitd.exports.onnx.categories import one_hot
from fitd.exports.onnx.graph import Graph, Tensor
from fitd.model.description import Description
from fitd.specs.dataset import ColumnSchema

Block = tuple[Tensor, Sequence[int]]  # float64 [rows, inputs], and those inputs' positions
_SQUARABLE = 1e150


def encode(graph: Graph, description: Description) -> Tensor:
    """Declares an input for each feature, and gives the networks' inputs as float64 [rows, width]."""
    schemas = {schema.name: schema for schema in description.features}
    categories = {one.name for one in description.encodings if isinstance(one, Category)}
    columns = {
        name: graph.input(name, object) if name in categories else _number_input(graph, schema)
        for name, schema in schemas.items()
    }
    blocks: list[Block] = []
    numbers: list[tuple[int, Number]] = []
    starts = accumulate(map(width, description.encodings), initial=0)
    for start, one in zip(starts, description.encodings, strict=False):
        positions = range(start, start + width(one))
        match one:
            case Number():
                numbers.append((start, one))
            case Category():
                blocks.append((one_hot(columns[one.name], one, schemas[one.name]), positions))
            case Elements():
                blocks.append((_elements(columns[one.name], one, description.clip), positions))
            case _:
                assert_never(one)
    if numbers:
        sources = [_date_part(columns[one.name], one.part) if one.part else columns[one.name] for _, one in numbers]
        blocks += _numbers(graph.side_by_side([one.reshape(1) for one in sources]), numbers, description.clip)
    order = np.argsort([position for _, positions in blocks for position in positions])
    return graph.side_by_side([block for block, _ in blocks]).columns(order)


def _number_input(graph: Graph, schema: ColumnSchema) -> Tensor:
    column = graph.input(schema.name, np.float64, schema.shape or ())
    if schema.type == "number":
        for stand_in in CellReader(schema).missing_numbers:
            column = column.apply("Equal", float(stand_in)).choose(np.nan, column)
    return column


def _date_part(seconds: Tensor, part: DatePart) -> Tensor:
    days = seconds / float(DAY_SECONDS)
    if part == "days":
        return days
    if part in WEEKDAYS:
        since_monday = days.apply("Floor") + float(EPOCH_WEEKDAY)
        weekday = since_monday - (since_monday / 7.0).apply("Floor") * 7.0
        return days.apply("IsNaN").choose(days, weekday.apply("Equal", float(WEEKDAYS[part])).cast(np.float64))
    period, _, wave = part.rpartition("_")
    angle = days * (2 * np.pi / PERIOD_DAYS[period])
    # ONNX Runtime had a float64 sine years before it had the cosine.
    return (angle if wave == "sin" else angle + np.pi / 2).apply("Sin")


def _numbers(raw: Tensor, placed: list[tuple[int, Number]], clip: float | None) -> Iterator[Block]:
    """All the numbers at once, so that a wide table does not make a huge graph."""
    fill, centre, scale = np.array([(one.fill, one.centre, one.scale) for _, one in placed]).T
    missing = raw.apply("IsNaN")
    filled = missing.choose(fill, raw)
    yield _soften((filled - centre) / scale, clip), [start for start, _ in placed]

    bins = [
        (source, start + 1 + index, one.edges[index], one.edges[index + 1] - one.edges[index])
        for source, (start, one) in enumerate(placed)
        for index in range(one.bins)
    ]
    if bins:
        sources, positions, starts, widths = zip(*bins, strict=True)
        yield ((filled.columns(sources) - starts) / widths).apply("Clip", 0.0, 1.0), positions

    if flags := {source: start + 1 + one.bins for source, (start, one) in enumerate(placed) if one.flag}:
        yield missing.columns(list(flags)).cast(np.float64), list(flags.values())


def _elements(column: Tensor, encoding: Elements, clip: float | None) -> Tensor:
    raw = column.reshape(width(encoding))
    return _soften((raw.apply("IsNaN").choose(encoding.fill, raw) - encoding.centre) / encoding.scale, clip)


def _soften(scaled: Tensor, clip: float | None) -> Tensor:
    if clip is None:
        return scaled
    bounded = scaled.apply("Clip", -_SQUARABLE, _SQUARABLE)
    return bounded * clip / (bounded * bounded + clip * clip).apply("Sqrt")
