import itertools
import tracemalloc

import numpy as np
import pytest

from fitd.encoding.base import Input, Rows
from fitd.specs.job import JobSpec
from fitd_workers.trainers.exact import fit as solver
from tests.exact.fitting import classes_from, fitted
from tests.unwatched import Unwatched

HEADS = ["values", "sigmoid", "softmax"]


def table(head, rows, inputs, *, one_hot=False):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, inputs))
    x = np.eye(inputs + 1)[rng.integers(inputs + 1, size=rows), 1:] if one_hot else x + x[:, :1] + 1
    if head == "values":
        return x, x @ rng.normal(0, 0.3, inputs) + rng.normal(size=rows)
    return x, classes_from(x, 2 if head == "sigmoid" else 3, rng)


def make_all_wide(monkeypatch):
    monkeypatch.setattr(solver, "MOST_LEAST_SQUARES_INPUTS", 0)
    monkeypatch.setattr(solver, "MOST_NEWTON_COEFFICIENTS", 0)


@pytest.mark.parametrize("options", [{}, {"l2": 0.01, "bias": False}, {"l1": 0.003, "l2": 0.001}], ids=str)
@pytest.mark.parametrize("one_hot", [False, True])
@pytest.mark.parametrize("head", HEADS)
def test_the_wide_solver_reaches_the_same_fit(head, one_hot, options, monkeypatch):
    x, y = table(head, 1500, 15, one_hot=one_hot)
    options = {**options, "scale": False, "block": 400, "weight": np.random.default_rng(1).uniform(1, 3, len(y))}
    direct = fitted(x, y, head, **options)
    make_all_wide(monkeypatch)
    wide = fitted(x, y, head, **options)
    np.testing.assert_allclose(wide.answer, direct.answer, atol=1e-4 if "l2" in options else 2e-3)
    assert list(wide.warnings) == ([] if "l2" in options else ["no_inference"])
    assert np.isnan(wide["p_value"]).all()
    if "l1" in options:
        np.testing.assert_array_equal(wide.fit.coefficients[1:] == 0, direct.fit.coefficients[1:] == 0)


def test_the_wide_solver_names_what_separates(monkeypatch):
    make_all_wide(monkeypatch)
    x, y = table("sigmoid", 600, 12, one_hot=True)
    y[x[:, 7] == 1] = 0
    found = fitted(x, y, "sigmoid")
    assert "by 'x7', so" in found.warnings["separation"]
    assert -15 < found["estimate"][8] < -3
    x, _ = table("sigmoid", 60, 4)
    assert "perfectly separated by 'x2'" in fitted(x, np.sign(x[:, 2]) > 0, "sigmoid").warnings["separation"]


class Fickle(Unwatched):
    counts = itertools.cycle([3, 1, 2, 4, 4, 4])

    def threads(self):
        return next(self.counts)


@pytest.mark.parametrize("collinear", [False, True])
@pytest.mark.parametrize("head", HEADS)
def test_threads_change_no_bit(head, collinear):
    x, y = table(head, 3000, 5)
    x[:, 4] = x[:, 0] if collinear else x[:, 4]
    assert fitted(x, y, head, block=200, monitor=Fickle()).table == fitted(x, y, head, block=200).table


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize(("head", "l1"), [("values", 0.01), ("sigmoid", 0), ("softmax", 0.01)])
def test_max_seconds_keeps_the_model_so_far_and_says_so(head, l1, wide, monkeypatch):
    if wide:
        make_all_wide(monkeypatch)
    found = fitted(*table(head, 200, 5), head, l1=l1, seconds=1e-9)
    assert found.fit.stopped_by == "max_seconds"
    assert "not_converged" in found.warnings
    assert np.isfinite(found["estimate"]).all()
    assert np.isnan(found["p_value"]).all()


@pytest.mark.parametrize("head", HEADS)
def test_the_monitor_can_stop_a_fit(head):
    class Cancelling(Fickle):
        polls = 0

        def poll(self, snapshot=None):
            self.polls += 1
            if self.polls == 8:
                raise InterruptedError

    with pytest.raises(InterruptedError):
        fitted(*table(head, 1000, 5), head, block=200, monitor=Cancelling())


@pytest.mark.parametrize("head", ["values", "sigmoid"])
def test_memory_does_not_grow_with_the_rows(head):
    x, y = table(head, 1000, 10)
    spec, inputs = JobSpec(dataset="d", target="y"), [Input(f"x{at}", f"x{at}") for at in range(10)]
    tracemalloc.start()
    solver.fit_exact(spec, head, lambda: (Rows(x.copy(), y[:, None] * 1.0) for _ in range(150)), inputs, 1, Unwatched())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 15 * x.nbytes
