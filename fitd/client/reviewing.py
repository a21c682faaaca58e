"""Explanations and held-out rows as the columns of a frame."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fitd.client.frames import Frame, Library, frame_of
from fitd.client.specs import column_name
from fitd.specs.model import Explanation

EXPLAINED_ROWS = 1_000  # in one request, which then takes some seconds


def names(columns: str | Iterable[Any]) -> list[str]:
    return [columns] if isinstance(columns, str) else list(map(column_name, columns))


def one_line(columns: str | Iterable[Any]) -> str | None:
    """As `keep` takes them."""
    csv.writer(line := io.StringIO(), lineterminator="").writerow(names(columns))
    return line.getvalue() or None


def reason_columns(explanations: Sequence[Explanation | list[Explanation]]) -> dict[str, list[Any]]:
    """Named as in a table answer."""
    columns: dict[str, list[Any]] = {}
    for row in explanations:
        for one in row if isinstance(row, list) else [row]:
            cells: dict[str, Any] = {}
            for rank, reason in enumerate(one.contributions, 1):
                cells |= {f"reason_{rank}": reason.feature, f"value_{rank}": reason.value}
                cells[f"contribution_{rank}"] = reason.contribution
            for name, cell in (cells | {"base": one.base, "rest": one.rest}).items():
                columns.setdefault(name if one.target is None else f"{name}_{one.target}", []).append(cell)
    return columns


def held_out_frame(reply: Mapping[str, Any], library: Library) -> Frame:
    """Several targets count from 0. A kept column gives way to the prediction's own names."""
    columns: dict[str, list[Any]] = {}
    for row in reply["rows"]:
        cells = {"row": row["row"]}
        for name in ("actual", "prediction"):
            is_list = isinstance(row[name], list)
            cells |= {f"{name}_{at}": one for at, one in enumerate(row[name])} if is_list else {name: row[name]}
        chances = zip(reply.get("classes", ()), row.get("probabilities", ()), strict=True)
        cells |= {f"probability_{label}": chance for label, chance in chances}
        for name, cell in row.get("kept", {}).items():
            while name in cells:
                name += "_2"
            cells[name] = cell
        for name, cell in cells.items():
            columns.setdefault(name, []).append(cell)
    return frame_of(columns, library)
