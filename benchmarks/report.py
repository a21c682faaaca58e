"""Rows as a Markdown table, and its place in docs/benchmarks.md."""

import platform
import re
from collections.abc import Iterable, Sequence
from importlib import metadata
from pathlib import Path

from benchmarks.peers import VENVS
from benchmarks.rows import Figure, Row, number
from benchmarks.run import Run
from fitd.runtime import machine

PAGE = Path(__file__).parents[1] / "docs/benchmarks.md"
MET = {True: "yes", False: "**no**", None: "?"}


def table(rows: Sequence[Row]) -> str:
    peers = list(dict.fromkeys(name for row in rows for name in row.peers))
    header = ["work", "fitd", *peers, "ratio", "target", "met", "note"]
    cells = [
        [
            row.work,
            *(_figure(figure, row.unit) for figure in (row.fitd, *(row.peers.get(name, "") for name in peers))),
            "; ".join(verdict.result for verdict in row.verdicts if verdict.result),
            "; ".join(verdict.target for verdict in row.verdicts if verdict.target),
            "; ".join(MET[each.met] for each in row.verdicts if each.target),
            row.note,
        ]
        for row in rows
    ]
    used = [column for column in zip(header, *cells, strict=True) if any(column[1:])]
    lines = [f"| {' | '.join(line)} |" for line in zip(*used, strict=True)]
    return "\n".join([lines[0], "|---" * len(used) + "|", *lines[1:]])


def conditions(run: Run, packages: Iterable[str]) -> str:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    places = [None, *map(str, VENVS.glob("*/lib/*/site-packages"))]
    versions = [_version(name, places) for name in ("fitd", "numpy", *packages)]
    return (
        f"{processor[1] if processor else platform.machine()}, {machine.cores()} cores, "
        f"{machine.memory_bytes() / 2**30:.0f} GiB; Python {platform.python_version()}, {', '.join(versions)}; "
        f"seed {run.seed}.{' **Quick sizes: these figures mean nothing.**' * run.quick}"
    )


def with_section(page: str, name: str, text: str) -> str:
    """The page with `text` between the section's markers."""
    start, end = _span(page, name)
    return f"{page[:start]}\n{text}\n{page[end:]}"


def read_section(page: str, name: str) -> list[dict[str, str]]:
    """The cells of the section's table, by column."""
    lines = [line[2:-2].split(" | ") for line in page[slice(*_span(page, name))].splitlines() if line.startswith("| ")]
    return [dict(zip(lines[0], line, strict=True)) for line in lines[1:]]


def _span(page: str, name: str) -> tuple[int, int]:
    opening = f"<!-- {name} -->"
    return page.index(opening) + len(opening), page.index(f"<!-- /{name} -->")


def _figure(figure: Figure, unit: str) -> str:
    if isinstance(figure, str):
        return figure
    return f"{number(figure)}{'' if unit.startswith(('/', '%')) else ' '}{unit}".strip()


def _version(name: str, places: Sequence[str | None]) -> str:
    for place in places:
        for found in metadata.distributions(name=name, **{"path": [place]} if place else {}):
            return f"{name} {found.version}"
    return f"no {name}"
