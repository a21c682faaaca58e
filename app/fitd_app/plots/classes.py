"""A classifier's confusion matrix and ROC curves."""

from typing import TYPE_CHECKING

import numpy as np

from fitd.columns import Array
from fitd.specs.base import Label
from fitd.specs.history import Curves
from fitd_app.plots.canvas import COLOURS, FAINT, INK, as_svg, blank, say_empty, shown

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_CLASSES = 30
_CLASSES_WHEN_CUT = 20


@as_svg
def confusion_matrix(matrix: list[list[int]], classes: list[Label]) -> "Figure":
    counts, names, title = np.array(matrix), [shown(label) for label in classes], "Confusion matrix"
    if len(names) > _MOST_CLASSES:
        counts, names = _most_confused(counts, names)
        title = f"Confusion matrix: the {len(names) - 1} most confused of {len(classes):,} classes"
    longest, ticks = max(map(len, names)), np.arange(len(names)) + 0.5
    cell = max(2.6 / len(names), 0.075 * len(str(counts.max())) + 0.06, 0.24)  # inches
    slanted = 0.085 * longest > cell
    side = cell * len(names)
    figure = blank(side + 0.9 + 0.085 * longest, side + 1.1 + slanted * 0.06 * longest)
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
    figure = blank(5.2, 5.0)
    axes = figure.add_subplot(title=title, xlabel="false positive rate", ylabel="true positive rate")
    if not drawn:
        say_empty(axes, "These rows hold only one class.")
        return figure
    axes.plot([0, 1], [0, 1], color=FAINT, linestyle="--", linewidth=1)
    lines, names = [], []
    for (area, pairs), colour in zip(drawn, COLOURS, strict=False):
        lines += axes.plot(pairs.x, pairs.y, color=colour)
        names.append(f"{area:.3f} · {shown(pairs.name)}")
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
