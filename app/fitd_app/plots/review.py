"""Plots of where a model errs."""

from typing import TYPE_CHECKING

import numpy as np

from fitd.specs.history import Curves
from fitd.specs.review import CalibrationBin
from fitd_app.plots.canvas import COLOURS, FAINT, as_svg, new_figure, panels, plot_values, short_label, show_message

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_TARGETS = 6


@as_svg
def calibration(bins: list[CalibrationBin], part: str, predicted: str, observed: str) -> "Figure":
    """The last two name the axes."""
    figure = new_figure(5.2, 5.0)
    axes = figure.add_subplot(title=f"Calibration, {part} rows", xlabel=predicted, ylabel=observed)
    if not bins:
        show_message(axes, "There are no predictions.")
        return figure
    x, y = plot_values([one.predicted for one in bins]), plot_values([one.observed for one in bins])
    ends = [min(x.min(), y.min()), max(x.max(), y.max())]
    axes.plot(ends, ends, color=FAINT, linestyle="--", linewidth=1, label="perfect")
    rows = round(sum(one.rows for one in bins) / len(bins))
    axes.plot(x, y, "o-", color=COLOURS[0], ms=5, label=f"this model; about {rows:,} row{'s' * (rows != 1)} a point")
    axes.legend(loc="upper left")
    axes.locator_params(nbins=5)
    return figure


@as_svg
def residuals(curves: Curves) -> "Figure":
    every = curves.predicted_vs_actual or []
    cut = f", first {_MAX_TARGETS} of {len(every):,} targets" if len(every) > _MAX_TARGETS else ""
    figure, places = panels(f"Residuals, {curves.part} rows{cut}", min(len(every), _MAX_TARGETS))
    for axes, pairs in zip(places, every, strict=False):
        axes.set(xlabel=f"predicted {short_label(pairs.name)}", ylabel="actual − predicted")
        actual, predicted = plot_values(pairs.x), plot_values(pairs.y)
        axes.axhline(0, color=FAINT, linestyle="--", linewidth=1)
        alpha = 0.4 if len(actual) > 200 else 0.7
        axes.plot(predicted, np.subtract(actual, predicted), "o", color=COLOURS[0], alpha=alpha, ms=4, mew=0)
        axes.locator_params(nbins=5)
    return figure
