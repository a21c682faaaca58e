"""What a section reports: rows of figures, each held to its targets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

Figure = float | str  # A peer without a figure has the reason in its place.
NOT_INSTALLED = "not installed"
UNEQUAL = "unequal results"
LOSS_TOLERANCE = 0.1  # The sides start from the same weights, but each has its own row order and dropout masks.


@dataclass(frozen=True)
class Verdict:
    result: str
    target: str = ""
    met: bool | None = None  # None: there is no target, or nothing to judge it by.


@dataclass(frozen=True)
class Row:
    work: str
    unit: str  # More is better in a unit that ends in "/s", and less in any other.
    fitd: Figure
    peers: Mapping[str, Figure] = field(default_factory=dict)
    verdicts: Sequence[Verdict] = ()
    note: str = ""


def advantage(unit: str, fitd: float, peers: Mapping[str, Figure]) -> float | None:
    """How many times better fitd is than the best of the peers that have a figure."""
    figures = [figure for figure in peers.values() if not isinstance(figure, str)]
    if not figures:
        return None
    return fitd / max(figures) if unit.endswith("/s") else min(figures) / fitd


def at_least(value: float | None, target: float | None, suffix: str = "x") -> Verdict:
    if value is None:
        return Verdict("no peer", f"≥ {target:g}{suffix}" if target else "")
    if target is None:
        return Verdict(f"{number(value)}{suffix}")
    return Verdict(f"{number(value)}{suffix}", f"≥ {target:g}{suffix}", value >= target)


def at_most(value: float, target: float, suffix: str = "x") -> Verdict:
    return Verdict(f"{number(value)}{suffix}", f"≤ {target:,g}{suffix}", value <= target)


def against(work: str, unit: str, fitd: float, peers: Mapping[str, Figure], times: float | None, note: str = "") -> Row:
    """fitd should be `times` better than the best peer."""
    return Row(work, unit, fitd, peers, [at_least(advantage(unit, fitd, peers), times)], note)


def within(work: str, unit: str, fitd: float, limit: float, note: str = "") -> Row:
    """fitd's own figure should not pass `limit`."""
    return Row(work, unit, fitd, {}, [Verdict("", f"≤ {limit:,g} {unit}", fitd <= limit)], note)


def unequal(row: Row) -> Row:
    """The row of sides that did not reach the same result, which therefore meets no target."""
    verdicts = [replace(verdict, met=verdict.met and None) for verdict in row.verdicts]
    return replace(row, verdicts=verdicts, note=f"**{UNEQUAL}**: {row.note}")


def judged_by_loss(row: Row, fitd: float, peers: Sequence[float]) -> Row:
    return row if all(abs(peer / fitd - 1) <= LOSS_TOLERANCE for peer in peers) else unequal(row)


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
