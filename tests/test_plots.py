import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

from fitd.specs.history import Curves, Epoch, Pairs
from fitd_app.plots import charts

# Sockets that other tests left to the collector say nothing about a plot.
pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
TYPED = ["$5 to $9", "<script>a()</script>", "_a & b", r"$\frac{$", "価格"]


def texts(svg):
    root = ElementTree.fromstring(svg)
    assert root.tag == "{http://www.w3.org/2000/svg}svg"
    assert not {node.tag.split("}")[1] for node in root.iter()} & {"script", "image", "foreignObject"}
    return [node.text for node in root.iter("{http://www.w3.org/2000/svg}text")]


def history(losses, validation=None):
    point = {"validation_loss": validation, "learning_rate": None, "seconds": 0}
    return [Epoch(epoch=at, train_loss=value, **point) for at, value in enumerate(losses, 1)]


def naming_plots(names):
    pairs = [Pairs(name=name, x=[0, 0.25, 1], y=[0, 0.75, 1]) for name in names]
    curves = Curves(part="test", predicted_vs_actual=pairs, roc=pairs)
    ones = np.ones((len(names), len(names)), dtype=int)
    yield charts.predicted_vs_actual(curves)
    yield charts.roc(curves)
    yield charts.confusion_matrix(ones.tolist(), names)
    yield charts.importance(names, ones[0].tolist(), ones[0].tolist())


def test_users_text_stays_text():
    for svg in naming_plots([*TYPED, "a\x00\x1b\n\uffffb"]):
        drawn = texts(svg)
        assert all(any(text.endswith(name) for text in drawn) for name in [*TYPED, "a����b"])


def test_size_is_bounded_for_many_classes_and_epochs():
    for svg in naming_plots([f"{'long ' * 200}{at}" for at in range(1000)]):
        assert len(svg) < 400_000
        assert any("of 1,000" in text for text in texts(svg))
    losses = np.random.default_rng(0).uniform(1, 2, 100_000)
    losses[54_321] = 1000
    svg = charts.loss(history(losses.tolist()))
    assert len(svg) < 60_000
    assert "1000" in texts(svg), "the one spike sets the axis"


def test_the_figures_are_shown():
    assert {"true", "false", "41", "7", "0", "1234"} <= set(
        texts(charts.confusion_matrix([[41, 7], [0, 1234]], [False, True]))
    )
    assert "0.750 · yes" in texts(
        charts.roc(Curves(part="test", roc=[Pairs(name="yes", x=[0, 0.25, 1], y=[0, 0.75, 1])]))
    )
    assert [text for text in texts(charts.importance(["a", "b"], [-1, 2], [0, 1])) if text in "ab"] == ["b", "a"]
    assert {"train", "validation"} <= set(texts(charts.loss(history([2, 1], validation=3))))


@pytest.mark.parametrize("losses", [[], [None], [0.0], [1e-320, 1.7e308, None]], ids=str)
def test_any_history_gives_a_picture(losses):
    assert "Loss" in texts(charts.loss(history(losses)))


def test_curves_without_points_or_spread_give_a_picture():
    assert "These rows hold only one class." in texts(charts.roc(Curves(part="test", roc=[])))
    odd = [Pairs(name="y", x=x, y=x) for x in ([], [3], [-1.7e308, 1.7e308])]
    assert "actual y" in texts(charts.predicted_vs_actual(Curves(part="test", predicted_vs_actual=odd)))


def test_the_same_data_gives_the_same_bytes():
    assert charts.loss(history([2, 1])) == charts.loss(history([2, 1]))


def test_matplotlib_waits_for_the_first_plot():
    subprocess.run(
        [sys.executable, "-c", "import sys, fitd_app.plots.charts; sys.exit('matplotlib' in sys.modules)"], check=True
    )
