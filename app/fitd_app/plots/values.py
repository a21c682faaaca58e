"""A regression's predictions against the actual values."""

import math
from typing import TYPE_CHECKING

from fitd.specs.history import Curves
from fitd_app.plots.canvas import COLOURS, FAINT, as_svg, blank, drawable, say_empty, shown

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_TARGETS = 6


@as_svg
def predicted_vs_actual(curves: Curves) -> "Figure":
    every = curves.predicted_vs_actual or []
    targets = every[:_MOST_TARGETS]
    across = 2 if len(targets) == 4 else min(max(len(targets), 1), 3)
    down = max(math.ceil(len(targets) / across), 1)
    figure = blank(5.2, 5.0) if across == 1 else blank(3.2 * across, 3.1 * down + 0.3)
    cut = f", first {len(targets)} of {len(every):,} targets" if len(every) > len(targets) else ""
    figure.suptitle(f"Predicted against actual, {curves.part} rows{cut}", size=11, weight="bold")
    if not targets:
        say_empty(figure.add_subplot(), "There are no predictions.")
    for at, pairs in enumerate(targets, 1):
        name = shown(pairs.name)
        axes = figure.add_subplot(down, across, at, xlabel=f"actual {name}", ylabel=f"predicted {name}")
        x, y = drawable(pairs.x), drawable(pairs.y)
        if len(x):
            ends = [min(x.min(), y.min()), max(x.max(), y.max())]
            axes.plot(ends, ends, color=FAINT, linestyle="--", linewidth=1)
        axes.plot(x, y, "o", color=COLOURS[0], alpha=0.4 if len(x) > 200 else 0.7, ms=4, markeredgewidth=0)
        axes.locator_params(nbins=5 if across == 1 else 4)
    return figure
