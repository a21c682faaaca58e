"""How far a job has come over all its fits, and how long the rest will take."""

from fitd.specs.history import Epoch


class Pace:
    def __init__(self, epoch: int, epochs: int | None) -> None:
        """`epoch` is where the first fit resumes, and `epochs` is how many each fit plans."""
        self._planned = epochs
        self._fit, self._fits = 1, 1
        self._epoch, self._epochs = epoch, epochs  # of the present fit
        self._recent: list[float] = []  # the seconds of each epoch since the last report
        self._epoch_seconds: float | None = None
        self.has_news = False

    def begin_fit(self, number: int, count: int, epochs: int | None) -> None:
        self._fit, self._fits, self._epochs = number, count, epochs
        if number > 1:
            self._epoch = 0
        self.has_news |= count > 1

    def epoch(self, point: Epoch) -> None:
        self._epoch, self.has_news = point.epoch, True
        self._recent.append(point.seconds)

    def report(self) -> tuple[dict[str, float | None], float | None]:
        """The fields `fit`, `fits` and `share` of a Progress, and the seconds left."""
        if self._recent:
            self._epoch_seconds = sum(self._recent) / len(self._recent)
        self._recent, self.has_news = [], False
        share, seconds = (self._fit - 1) / self._fits if self._fits > 1 else None, None
        if self._epochs and self._planned:
            left = max(self._epochs - self._epoch, 0)
            share = (self._fit - left / self._epochs) / self._fits
            if self._epoch_seconds is not None:
                seconds = (left + (self._fits - self._fit) * self._planned) * self._epoch_seconds
        return {"fit": self._fit, "fits": self._fits, "share": share}, seconds
