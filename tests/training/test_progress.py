"""A job tells its monitor of every fit."""

from tests.in_process import Local
from tests.unwatched import Unwatched


class Counting(Unwatched):
    def __init__(self):
        super().__init__()
        self.fits = []

    def begin_fit(self, number, count, epochs):
        self.fits.append([number, count, epochs, 0])

    def later_epoch(self, point):
        self.fits[-1][-1] = point.epoch


def test_folds_and_a_refit_are_progress_but_no_history(tmp_path):
    local, monitor = (
        Local.of(tmp_path, x=[row % 17 / 2 for row in range(60)], y=[row % 19 / 2 for row in range(60)]),
        Counting(),
    )
    spec = {"model": {"type": "mlp", "layers": [{"units": 2}]}, "hyperparameters": {"epochs": 3}}
    local.train(monitor=monitor, split={"folds": 2}, refit=True, **spec)
    assert monitor.fits == [[1, 4, 3, 0], [2, 4, 3, 3], [3, 4, 3, 3], [4, 4, 3, 3]]
    assert [point.epoch for point in monitor.history] == [1, 2, 3]
