"""The plots of a job, each as SVG text. Matplotlib is loaded when the first is drawn."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from fitd.columns import Array
from fitd.specs.base import Label
from fitd.specs.history import Curves, Epoch
from fitd_app.plots.canvas import (
    COLOURS,
    FAINT,
    INK,
    as_svg,
    new_figure,
    panels,
    plot_values,
    short_label,
    show_message,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SPANS = 400
_LOG_SCALE_RATIO = 100
_MAX_TARGETS = 6
_MAX_CLASSES = 30
_CLASSES_WHEN_CUT = 20
_MAX_FEATURES = 25


@as_svg
def loss(epochs: list[Epoch]) -> "Figure":
    from matplotlib.ticker import MaxNLocator, NullLocator

    figure = new_figure()
    axes = figure.add_subplot(title="Loss", xlabel="epoch", ylabel="loss")
    numbers = np.array([point.epoch for point in epochs])
    series = {
        "train": plot_values([point.train_loss for point in epochs]),
        "validation": plot_values([point.validation_loss for point in epochs]),
    }
    known = np.concatenate([values[~np.isnan(values)] for values in series.values()])
    if not len(known):
        show_message(axes, "No epoch has a loss yet.")
        return figure
    for (name, values), colour in zip(series.items(), COLOURS, strict=False):
        if len(at := _downsampled(values)):
            axes.plot(numbers[at], values[at], color=colour, label=name, marker="o" if len(at) <= 30 else "", ms=3.5)
    if known.min() > 1e-100 and _LOG_SCALE_RATIO * known.min() < known.max() < 1e100:
        axes.set(yscale="log", ylabel="loss (log scale)")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0)
    return figure


def _downsampled(values: Array) -> Array:
    """The positions to draw: both ends, and the lowest and highest point of each span, so that no spike is lost."""
    at = np.flatnonzero(~np.isnan(values))
    if len(at) <= 2 * _SPANS:
        return at
    extremes = [span[[values[span].argmin(), values[span].argmax()]] for span in np.array_split(at, _SPANS)]
    return np.unique(np.append(extremes, at[[0, -1]]))


@as_svg
def predicted_vs_actual(curves: Curves) -> "Figure":
    every = curves.predicted_vs_actual or []
    targets = every[:_MAX_TARGETS]
    cut = f", first {len(targets)} of {len(every):,} targets" if len(every) > len(targets) else ""
    figure, places = panels(f"Predicted against actual, {curves.part} rows{cut}", len(targets))
    if not targets:
        show_message(places[0], "There are no predictions.")
    for axes, pairs in zip(places, targets, strict=False):
        name = short_label(pairs.name)
        axes.set(xlabel=f"actual {name}", ylabel=f"predicted {name}")
        x, y = plot_values(pairs.x), plot_values(pairs.y)
        if len(x):
            ends = [min(x.min(), y.min()), max(x.max(), y.max())]
            axes.plot(ends, ends, color=FAINT, linestyle="--", linewidth=1)
        axes.plot(x, y, "o", color=COLOURS[0], alpha=0.4 if len(x) > 200 else 0.7, ms=4, markeredgewidth=0)
        axes.locator_params(nbins=5 if len(targets) == 1 else 4)
    return figure


@as_svg
def confusion_matrix(matrix: Array, classes: list[Label]) -> "Figure":
    counts, names, title = np.asarray(matrix), [short_label(label) for label in classes], "Confusion matrix"
    if len(names) > _MAX_CLASSES:
        counts, names = _most_confused(counts, names)
        title = f"Confusion matrix: the {len(names) - 1} most confused of {len(classes):,} classes"
    longest, ticks = max(map(len, names)), np.arange(len(names)) + 0.5
    cell = max(2.6 / len(names), 0.075 * len(str(counts.max())) + 0.06, 0.24)  # inches
    slanted = 0.085 * longest > cell
    side = cell * len(names)
    figure = new_figure(side + 0.9 + 0.085 * longest, side + 1.1 + slanted * 0.06 * longest)
    axes = figure.add_subplot(title=title, xlabel="predicted", ylabel="actual", frame_on=False)
    # Shading by share of the row keeps a small class's mistakes visible beside a large class.
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.grid(False)
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1.1, edgecolors="white", linewidth=0.5)
    for row, column in np.argwhere(counts >= (len(names) > 10)).tolist():
        colour = "white" if shares[row, column] > 0.65 else INK
        count = str(counts[row, column])
        axes.text(column + 0.5, row + 0.5, count, color=colour, ha="center", va="center", size=8, in_layout=False)
    axes.set_xticks(ticks, names, rotation=45 * slanted, ha="right" if slanted else "center", rotation_mode="anchor")
    axes.set_yticks(ticks, names)
    axes.tick_params(length=0)
    axes.invert_yaxis()
    return figure


@as_svg
def roc(curves: Curves) -> "Figure":
    every = [(float(np.trapezoid(pairs.y, pairs.x)), pairs) for pairs in curves.roc or []]
    drawn, title = every, f"ROC, {curves.part} rows"
    if len(every) > len(COLOURS):
        drawn = sorted(every, key=lambda one: one[0])[: len(COLOURS)]
        title += f": the {len(drawn)} hardest of {len(every):,} classes"
    figure = new_figure(5.2, 5.0)
    axes = figure.add_subplot(title=title, xlabel="false positive rate", ylabel="true positive rate")
    if not drawn:
        show_message(axes, "These rows hold only one class.")
        return figure
    axes.plot([0, 1], [0, 1], color=FAINT, linestyle="--", linewidth=1)
    lines, names = [], []
    for (area, pairs), colour in zip(drawn, COLOURS, strict=False):
        lines += axes.plot(pairs.x, pairs.y, color=colour)
        names.append(f"{area:.3f} · {short_label(pairs.name)}")
    axes.legend(lines, names, loc="lower right", title="area under the curve", alignment="left")
    axes.margins(0.02)
    return figure


def _most_confused(counts: Array, names: list[str]) -> tuple[Array, list[str]]:
    """The classes with the most mistakes, and the others as one."""
    mistakes = counts.sum(axis=0) + counts.sum(axis=1) - 2 * counts.diagonal()
    order = np.argsort(-mistakes, kind="stable")
    kept = np.sort(order[:_CLASSES_WHEN_CUT])
    groups = np.full(len(names), len(kept))
    groups[kept] = np.arange(len(kept))
    pooled = np.zeros((len(kept) + 1,) * 2, dtype=np.int64)
    np.add.at(pooled, (groups[:, None], groups), counts)
    return pooled, [*(names[at] for at in kept), "(others)"]


@as_svg
def importance(names: Sequence[str], values: Sequence[float], stds: Sequence[float]) -> "Figure":
    lengths = plot_values(values)
    order = np.argsort(-lengths, kind="stable")[:_MAX_FEATURES]
    cut = f": the top {len(order)} of {len(names):,}" if len(names) > len(order) else ""
    figure = new_figure(6.4, 1.3 + 0.24 * max(len(order), 2))
    axes = figure.add_subplot(title=f"Importance{cut}", xlabel="how much worse the model does with the column shuffled")
    places = np.arange(len(order))
    axes.barh(places, lengths[order], 0.7, xerr=plot_values(stds)[order], color=COLOURS[0], ecolor=INK)
    axes.axvline(0, color=FAINT, linewidth=0.8)
    axes.set_yticks(places, [short_label(names[at]) for at in order])
    axes.set_ylim(len(order) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(False, axis="y")
    axes.locator_params(axis="x", nbins=5)
    axes.spines["left"].set_visible(False)
    return figure
