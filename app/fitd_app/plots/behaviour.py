"""Plots of what a model has learned: its features' effects, its line or boundary, and its first layer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fitd.columns import Array, numbers
from fitd.model.effects import Axis
from fitd.specs.base import Label
from fitd_app.plots.canvas import COLOURS, FAINT, INK, as_svg, new_figure, panels, short_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis as Scale
    from matplotlib.figure import Figure

MAX_UNITS = 32
_MAX_INPUTS = 40


@dataclass(frozen=True)
class Effect:
    axis: Axis
    values: Array  # [grid, series]


@as_svg
def effects(found: Sequence[Effect], series: Sequence[Label], unit: str, of: int) -> "Figure":
    """`series` name the classes where there are several, and `of` is the number of features that could be drawn."""
    cut = f": {len(found)} of {of:,} features" if of > len(found) else ""
    figure, places = panels(f"Each feature's effect{cut}", len(found), height=2.6, sharey=True)
    figure.supylabel(unit, size=9)
    for axes, one in zip(places, found, strict=True):
        axes.set_xlabel(short_label(one.axis.name))
        if (labels := one.axis.labels) is None:
            x, style = _scaled(axes.xaxis, one.axis, one.axis.grid), "-"
            deciles = np.nanquantile(numbers(one.axis.observed), np.arange(1, 10) / 10)
            ticks = _scaled(axes.xaxis, one.axis, deciles)
            axes.plot(ticks, np.zeros(9), "|", color=FAINT, ms=10, transform=axes.get_xaxis_transform())
        else:
            x, style = np.arange(len(labels)), "o"
            names = ["(missing)" if label is None else short_label(label) for label in labels]
            slanted = max(map(len, names)) * len(names) > 30
            axes.set_xticks(
                x, names, rotation=40 * slanted, ha="right" if slanted else "center", rotation_mode="anchor"
            )
            axes.set_xlim(-0.5, len(x) - 0.5)
        drawn = zip(one.values.clip(-1e300, 1e300).T, COLOURS, strict=False)
        lines = [axes.plot(x, values, style, color=colour, ms=5)[0] for values, colour in drawn]
    if len(series) > 1:
        figure.legend(lines, list(map(short_label, series)), loc="outside right upper")
    return figure


@as_svg
def fitted_line(effect: Effect, actual: Array, unit: str, is_averaged: bool) -> "Figure":
    """`actual` has a value for each row that the axis has observed."""
    figure, axis = new_figure(6.4, 4.6), effect.axis
    axes = figure.add_subplot(title="Fitted line", xlabel=short_label(axis.name), ylabel=unit)
    x, alpha = _scaled(axes.xaxis, axis, axis.observed), 0.35 if len(actual) > 200 else 0.7
    axes.plot(x, actual.clip(-1e300, 1e300), "o", color=COLOURS[0], alpha=alpha, ms=4, mew=0, label="rows")
    name = "model, averaged over its other features" if is_averaged else "model"
    axes.plot(
        _scaled(axes.xaxis, axis, axis.grid), effect.values.clip(-1e300, 1e300), color=COLOURS[1], lw=2, label=name
    )
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0)
    return figure


@as_svg
def decision_boundary(
    across: Axis, up: Axis, leads: Array, actual: Array, classes: Sequence[Label], is_averaged: bool
) -> "Figure":
    """`leads`, [across, up, classes], is above 0 where a class is predicted. `actual` indexes `classes`."""
    figure = new_figure(6.4, 5.0)
    title = "Decision boundary" + ", averaged over the other features" * is_averaged
    axes = figure.add_subplot(title=title, xlabel=short_label(across.name), ylabel=short_label(up.name))
    axes.grid(False)
    x, y = _scaled(axes.xaxis, across, across.grid), _scaled(axes.yaxis, up, up.grid)
    rows_x, rows_y = _scaled(axes.xaxis, across, across.observed), _scaled(axes.yaxis, up, up.observed)
    commonest = np.sort(np.argsort(-np.bincount(actual, minlength=len(classes)), kind="stable")[: len(COLOURS)])
    marks = []
    for at, colour in zip(commonest, COLOURS, strict=False):
        lead, own = np.nan_to_num(leads[:, :, at].T, nan=-1), actual == at
        if lead.max() > 0:
            axes.contourf(x, y, lead, [0, 2], colors=[colour], alpha=0.16)
            if lead.min() < 0:
                axes.contour(x, y, lead, [0], colors=[INK], linewidths=0.8)
        marks += axes.plot(rows_x[own], rows_y[own], "o", color=colour, alpha=0.75, ms=4, mew=0)
    cut = f"{len(commonest)} of {len(classes):,} classes" if len(classes) > len(commonest) else None
    figure.legend(marks, [short_label(classes[at]) for at in commonest], loc="outside right upper", title=cut)
    return figure


def _scaled(scale: "Scale", axis: Axis, values: object) -> Array:
    """The values as Matplotlib places them, on a scale with few ticks."""
    from matplotlib import dates, ticker

    found: Array = np.asarray(values, np.float64).clip(-1e300, 1e300)
    if not axis.is_date:
        scale.set_major_locator(ticker.MaxNLocator(5))
        return found
    scale.set_major_locator(locator := dates.AutoDateLocator(minticks=2, maxticks=6))  # type: ignore[no-untyped-call]
    scale.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    return found / 86_400  # Its dates are days since 1970.


@as_svg
def weight_pictures(pictures: Array, names: Sequence[Label]) -> "Figure":
    """`pictures` is [units, height, width], or in colour [units, height, width, 3]."""
    shown = pictures[:MAX_UNITS]
    columns = min(len(shown), 8 if len(shown) > 10 else 5)
    rows = math.ceil(len(shown) / columns)
    side = 1.0 if len(shown) > 2 else 2.6
    figure = new_figure(max(side * columns + 0.3, 5.2), (side + 0.2) * rows + 0.7)
    cut = f": {len(shown)} of {len(pictures):,} units" if len(pictures) > len(shown) else ""
    key = "; red raises a unit, blue lowers it" * (shown.ndim == 3)
    figure.suptitle(f"First-layer weights{cut}{key}", size=10, weight="bold")
    figure.get_layout_engine().set(w_pad=0.04, h_pad=0.04)  # type: ignore[call-arg, union-attr]
    for at, (picture, name) in enumerate(zip(shown, names, strict=False), 1):
        axes = figure.add_subplot(rows, columns, at)
        axes.imshow(picture / (2 * np.abs(picture).max() or 1) + 0.5, "RdBu_r", vmin=0, vmax=1, interpolation="none")
        axes.set_title(short_label(name), size=8, weight="normal", loc="center")
        axes.set_axis_off()
    return figure


@as_svg
def weight_table(weight: Array, inputs: Sequence[str], names: Sequence[Label]) -> "Figure":
    """`weight` is [units, inputs]. Of many inputs, those with the largest weights are shown."""
    kept = np.sort(np.argsort(-np.abs(weight).sum(axis=0), kind="stable")[:_MAX_INPUTS])
    shown, labels = weight[:MAX_UNITS, kept].T, [short_label(inputs[at]) for at in kept]
    is_cut = shown.size < weight.size
    cut = f": {shown.shape[1]} of {len(weight):,} units, {len(shown)} of {len(inputs):,} inputs" * is_cut
    figure = new_figure(max(6.4, 0.2 * shown.shape[1] + 3.2), max(2.6, 0.2 * len(shown) + 1.8))
    axes: Axes = figure.add_subplot(title=f"First-layer weights{cut}", frame_on=False)
    axes.grid(False)
    reach = float(np.abs(shown).max()) or 1.0
    picture = axes.imshow(shown, "RdBu_r", vmin=-reach, vmax=reach, aspect="auto", interpolation="none")
    figure.colorbar(picture, label="weight on the scaled input")
    units = [short_label(name) for name in names[:MAX_UNITS]]
    axes.set_xticks(range(len(units)), units, rotation=90 * (len(units) > 6))
    axes.set_yticks(range(len(labels)), labels)
    axes.tick_params(length=0)
    return figure
