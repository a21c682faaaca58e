"""A progress bar on stderr."""

from typing import Any

from fitd.client.terminal import figure
from fitd.specs.history import Epoch
from fitd.specs.job import Job


class Bar:
    """Nothing is loaded or drawn before the first `show`, so a quick job pays nothing for it."""

    def __init__(self) -> None:
        self._bar: Any = None

    def show(self, done: int, total: int | None, text: str) -> None:
        from tqdm import tqdm

        layout = "{desc} |{bar}|" if total else "{desc} [{elapsed}]"
        if self._bar is None:
            self._bar = tqdm(desc=text, total=total, initial=done, bar_format=layout, dynamic_ncols=True, leave=False)
        else:
            self._bar.n, self._bar.total, self._bar.bar_format = done, total, layout
            self._bar.set_description_str(text)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def describe(job: Job, latest: Epoch | None) -> str:
    if job.status == "queued":
        return "waiting for a worker"
    progress = job.progress
    if not progress.epochs or not progress.epoch:
        return "training"
    parts = [f"epoch {progress.epoch:,}/{progress.epochs:,}"]
    if latest is not None:
        parts.append(f"loss {figure(latest.train_loss)}")
        if latest.validation_loss is not None:
            parts.append(f"validation {figure(latest.validation_loss)}")
    if progress.eta_seconds is not None:
        minutes, seconds = divmod(round(progress.eta_seconds), 60)
        parts.append(f"{minutes}:{seconds:02} left")
    return "  ".join(parts)
