import io
import re
import runpy
import sys
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_digits

from tests.encoders import needs_encoder
from tests.service import Service

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(fitd, tmp_path, monkeypatch, capsys):
    """Runs a script as `python` would, in an empty folder, and gives what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FITD_URL", fitd.url)
    monkeypatch.delenv("FITD_TOKEN", raising=False)

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.fixture
def table(tmp_path):
    """c = 4a - b + 7 with a little noise, and a last column that tells whether a is above b."""
    a, b, noise = np.random.default_rng(0).normal(size=(3, 150))
    columns = np.column_stack([a, b, 4 * a - b + 7 + noise / 10, a > b])
    np.savetxt(tmp_path / "table.csv", columns, fmt="%.5f", delimiter=",", header="a,b,c,above", comments="")
    return "table.csv"


def figures(printed, label):
    (line,) = re.findall(rf"^{label}:?\s(.*)$", printed, re.MULTILINE)
    return [float(word) for word in line.split()]


def test_line(run, table):
    printed = run("line.py")
    assert figures(printed, "slope") + figures(printed, "intercept") == pytest.approx([13, 2], abs=0.15)
    for plot in ("loss.svg", "predicted_vs_actual.svg"):
        assert ElementTree.parse(plot).getroot().tag.endswith("svg")
    assert figures(run("line.py", table, "a", "c"), "slope") == pytest.approx([4], abs=0.3)


def test_cnn_digits(run, tmp_path):
    digits = load_digits()
    x, y = (digits.images * 15).astype(np.uint8), digits.target
    np.savez(tmp_path / "few.npz", x_train=x[100:300], y_train=y[100:300], x_test=x[:100], y_test=y[:100])
    printed = run("cnn_digits.py", "few.npz")
    assert "flip='none'" in printed
    assert figures(printed, "accuracy")[0] > 0.85
    assert np.mean(figures(printed, "read as") == y[:10]) > 0.7


def test_sgd_step_by_step(run, table):
    printed = run("sgd_step_by_step.py")
    steps = np.array([figures(printed, f" +{step}") for step in range(1, 16)])
    np.testing.assert_allclose(steps[:, 4:], -0.01 * steps[:, 1:4].cumsum(axis=0), atol=1e-4)
    assert "Stopped by tolerance" in printed
    assert figures(printed, "sgd") == pytest.approx(figures(printed, "exact"), abs=0.03)
    assert figures(run("sgd_step_by_step.py", table, "a", "b", "c"), "sgd") == pytest.approx([7, 4, -1], abs=0.05)


def test_one_neuron(run):
    printed = run("one_neuron.py")
    costs = [figures(printed, f"cost after {step} steps")[0] for step in range(0, 2000, 100)]
    assert costs[0] == 0.693147
    assert costs == sorted(costs, reverse=True)
    assert figures(printed, "train accuracy")[0] > 0.75
    assert figures(printed, "test accuracy")[0] > 0.65


def test_one_neuron_on_a_zip(run):
    with zipfile.ZipFile("photos.zip", "w") as archive:
        for at in range(20):
            picture, colour = io.BytesIO(), [(200, at, 0), (0, at, 200)][at % 2]
            Image.new("RGB", (40 + at, 30), colour).save(picture, "PNG")
            archive.writestr(f"{['red', 'blue'][at % 2]}/{at}.png", picture.getvalue())
    assert figures(run("one_neuron.py", "photos.zip"), "test accuracy") == [1]


@pytest.mark.parametrize("from_file", [False, True])
def test_softmax_digits(run, from_file):
    x, y = (load_digits().images * 15).astype(np.uint8), load_digits().target
    np.savez("digits.npz", x_train=x[::2], y_train=y[::2], x_test=x[1::2], y_test=y[1::2])
    printed = run("softmax_digits.py", *["digits.npz"] * from_file)
    assert figures(printed, "fitd")[0] > max(0.92, figures(printed, "scikit-learn")[0] - 0.02)


def test_deep_and_narrow(run, table):
    def accuracies(printed, model):
        return [figures(printed, f"{model} +{optimizer}")[1] for optimizer in ("sgd", "adam", "adagrad")]

    printed = run("deep_and_narrow.py")
    assert min(accuracies(printed, "mlp")) > max(accuracies(printed, "logistic")) + 0.1
    assert min(accuracies(run("deep_and_narrow.py", table), "logistic")) > 0.9


def test_weekly(run, fitd):
    printed = run("weekly.py")
    assert re.findall(r"^week \d: (\w+)", printed, re.MULTILINE)[:3] == ["promoted", "kept", "promoted"]
    assert re.findall(r"drifted: (\w+)", printed)[:2] == ["nothing", "delivery_days"]
    live, promised = map(int, re.findall(r"accuracy (\d+)%, promised (\d+)%", printed)[1])
    assert live < promised - 5

    Path("outcomes.csv").write_text("order_id,returned\n" + "".join(f"{at},perhaps\n" for at in range(50)))
    with pytest.raises(SystemExit, match="perhaps"):
        run("weekly.py", "outcomes.csv")


def test_photos(run, tmp_path, monkeypatch):
    needs_encoder(monkeypatch, "picture")
    with Service(tmp_path / "service", "--workers", "1") as service:
        monkeypatch.setenv("FITD_URL", service.url)
        printed = run("photos.py")
    assert figures(printed, "auto") > [0.9] > figures(printed, "pixels")
    assert printed.count(".png: ") == 3


def test_support_questions(run):
    printed = run("support_questions.py")
    assert figures(printed, "test accuracy") == [1]
    assert [line.partition(":")[0] for line in printed.splitlines()[-2:]] == ["cards", "payments"]
