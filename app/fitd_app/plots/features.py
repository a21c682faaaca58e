"""The importance of a model's features."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from fitd_app.plots.canvas import COLOURS, FAINT, INK, as_svg, blank, drawable, shown

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_FEATURES = 25


@as_svg
def importance(names: Sequence[str], values: Sequence[float], stds: Sequence[float]) -> "Figure":
    lengths = drawable(values)
    order = np.argsort(-lengths, kind="stable")[:_MOST_FEATURES]
    cut = f": the top {len(order)} of {len(names):,}" if len(names) > len(order) else ""
    figure = blank(6.4, 1.3 + 0.24 * max(len(order), 2))
    axes = figure.add_subplot(title=f"Importance{cut}", xlabel="how much worse the model does with the column shuffled")
    places = np.arange(len(order))
    axes.barh(places, lengths[order], 0.7, xerr=drawable(stds)[order], color=COLOURS[0], ecolor=INK)
    axes.axvline(0, color=FAINT, linewidth=0.8)
    axes.set_yticks(places, [shown(names[at]) for at in order])
    axes.set_ylim(len(order) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(False, axis="y")
    axes.locator_params(axis="x", nbins=5)
    axes.spines["left"].set_visible(False)
    return figure
