"""The loss over the epochs."""

from typing import TYPE_CHECKING

import numpy as np

from fitd.columns import Array
from fitd.specs.history import Epoch
from fitd_app.plots.canvas import COLOURS, as_svg, blank, drawable, say_empty

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SPANS = 400
_LOG_SCALE_RATIO = 100


@as_svg
def loss(epochs: list[Epoch]) -> "Figure":
    from matplotlib.ticker import MaxNLocator, NullLocator

    figure = blank()
    axes = figure.add_subplot(title="Loss", xlabel="epoch", ylabel="loss")
    numbers = np.array([point.epoch for point in epochs])
    series = {
        "train": drawable([point.train_loss for point in epochs]),
        "validation": drawable([point.validation_loss for point in epochs]),
    }
    known = np.concatenate([values[~np.isnan(values)] for values in series.values()])
    if not len(known):
        say_empty(axes, "No epoch has a loss yet.")
        return figure
    for (name, values), colour in zip(series.items(), COLOURS, strict=False):
        if len(at := _outline(values)):
            axes.plot(numbers[at], values[at], color=colour, label=name, marker="o" if len(at) <= 30 else "", ms=3.5)
    if known.min() > 1e-100 and _LOG_SCALE_RATIO * known.min() < known.max() < 1e100:
        axes.set(yscale="log", ylabel="loss (log scale)")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0)
    return figure


def _outline(values: Array) -> Array:
    """The positions to draw: both ends, and the lowest and highest point of each span, so that no spike is lost."""
    at = np.flatnonzero(~np.isnan(values))
    if len(at) <= 2 * _SPANS:
        return at
    extremes = [span[[values[span].argmin(), values[span].argmax()]] for span in np.array_split(at, _SPANS)]
    return np.unique(np.append(extremes, at[[0, -1]]))
