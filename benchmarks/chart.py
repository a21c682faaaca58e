"""The README's chart, drawn from the tables of docs/benchmarks.md so that it cannot disagree with them."""

import re
from pathlib import Path

from benchmarks.report import PAGE, read_section
from benchmarks.rows import UNEQUAL

PICTURE = PAGE.parent / "images/speed.svg"
PANELS = {
    "training": "Training: times as fast as the fastest of torch, scikit-learn and Keras",
    "serving": "Serving: times as many requests a second as the best peer",
}
TICKS = [0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500]
INCHES_A_BAR = 0.24
_RATIO = re.compile(r"([\d.,]+)x(?:;|$)")  # A ratio to anything but the peers goes on to say what: "2x idle".


def ratios(page: str, section: str) -> dict[str, float]:
    found = ((_label(row), _RATIO.match(row.get("ratio", ""))) for row in read_section(page, section))
    return {work: float(ratio[1].replace(",", "")) for work, ratio in found if ratio}


def _label(row: dict[str, str]) -> str:
    return row["work"] + f" ({UNEQUAL})" * (UNEQUAL in row.get("note", ""))


def draw(page: str, picture: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    panels = {title: bars for section, title in PANELS.items() if (bars := ratios(page, section))}
    if not panels:
        return
    heights = [len(bars) + 1 for bars in panels.values()]
    values = [1, *(ratio for bars in panels.values() for ratio in bars.values())]
    with matplotlib.rc_context({"svg.hashsalt": "fitd", "font.size": 9}):
        figure = Figure(figsize=(9, INCHES_A_BAR * sum(heights) + 1), layout="constrained")
        grid = figure.subplots(len(panels), height_ratios=heights, sharex=True, squeeze=False)
        for axes, (title, bars) in zip(grid.flat, panels.items(), strict=True):
            drawn = axes.barh(list(bars), [ratio - 1 for ratio in bars.values()], left=1, color="#2563eb")
            axes.bar_label(drawn, [f"{ratio:.1f}x" for ratio in bars.values()], padding=3)
            axes.axvline(1, color="black", linewidth=0.8)
            axes.set_xscale("log")
            axes.set_xticks(TICKS, [f"{tick:g}x" for tick in TICKS])
            axes.set(xlim=(min(values) / 1.1, max(values) * 1.4), ylim=(len(bars) - 0.4, -0.6))
            axes.set_title(title, loc="right", fontweight="bold")
            axes.tick_params(which="both", length=0)
            axes.spines[:].set_visible(False)
        picture.parent.mkdir(exist_ok=True)
        figure.savefig(picture, metadata={"Date": None})
