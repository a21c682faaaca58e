"""The look that all plots share, and their way to SVG."""

import io
import math
import threading
import unicodedata
import warnings
from collections.abc import Callable, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any, ParamSpec

import numpy as np

from fitd.columns import Array
from fitd.specs.base import Label

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

INK, FAINT = "#1f2937", "#9ca3af"
COLOURS = ("#2563eb", "#ea580c", "#059669", "#9333ea", "#db2777", "#0891b2", "#ca8a04", "#dc2626", "#4d7c0f", "#475569")
_LONGEST_LABEL = 28
_STYLE: dict[Any, Any] = {
    "figure.facecolor": "white",  # A picture with its own background is legible on any page.
    "svg.fonttype": "none",  # Text stays text, so that the viewer's fonts can show any script.
    "svg.hashsalt": "fitd",  # The same data gives the same bytes.
    "text.parse_math": False,  # "$" is a currency.
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "font.size": 9,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": FAINT,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "axes.titley": 1.01,
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.formatter.limits": (-4, 7),
    "grid.color": "#eceef1",
    "xtick.color": FAINT,
    "xtick.labelcolor": INK,
    "ytick.color": FAINT,
    "ytick.labelcolor": INK,
    "legend.edgecolor": "none",
}
_style_lock = threading.Lock()  # Matplotlib's settings belong to the whole process.

Arguments = ParamSpec("Arguments")


def as_svg(draw: Callable[Arguments, "Figure"]) -> Callable[Arguments, str]:
    @wraps(draw)
    def svg(*args: Arguments.args, **kwargs: Arguments.kwargs) -> str:
        import matplotlib

        out = io.StringIO()
        with _style_lock, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
            no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
            draw(*args, **kwargs).savefig(out, format="svg", metadata=no_metadata)
        text = out.getvalue()
        return text[text.index("<svg") :]

    return svg


def new_figure(width: float = 6.4, height: float = 4.0) -> "Figure":
    """Sizes are in inches."""
    from matplotlib.figure import Figure
    from matplotlib.layout_engine import ConstrainedLayoutEngine

    return Figure((width, height), layout=ConstrainedLayoutEngine(w_pad=0.14, h_pad=0.14))


def panels(title: str, count: int, height: float = 3.1, *, sharey: bool = False) -> tuple["Figure", list["Axes"]]:
    """Up to three in a row. `height` is a row's, where there are several panels."""
    columns = 2 if count == 4 else min(max(count, 1), 3)
    rows = max(math.ceil(count / columns), 1)
    figure = new_figure(5.2, 5.0) if columns == 1 else new_figure(3.2 * columns, height * rows + 0.3)
    figure.suptitle(title, size=11, weight="bold")
    places = figure.subplots(rows, columns, sharey=sharey, squeeze=False).ravel().tolist()
    for spare in places[max(count, 1) :]:
        spare.remove()
    return figure, places[: max(count, 1)]


def short_label(label: Label) -> str:
    """A user's text on one short line, without the characters that XML forbids."""
    text = str(label).lower() if isinstance(label, bool) else str(label)
    if len(text) > _LONGEST_LABEL:
        text = f"{text[: _LONGEST_LABEL - 10]}…{text[-9:]}"
    return "".join("�" if unicodedata.category(one) in ("Cc", "Cs", "Cn") else one for one in text)


def plot_values(values: Sequence[float | None]) -> Array:
    """None becomes a gap, and an axis has room to round its ends outwards."""
    return np.array(values, dtype=np.float64).clip(-1e300, 1e300)


def show_message(axes: "Axes", why: str) -> None:
    axes.text(0.5, 0.5, why, ha="center", va="center", transform=axes.transAxes)
    axes.set_axis_off()
