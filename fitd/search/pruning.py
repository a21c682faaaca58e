"""When to give up on a trial. Its curve holds its lowest validation loss by the end of each tenth of its epochs."""

from collections.abc import Sequence
from math import inf
from statistics import median

TENTHS = 10
_MIN_PEERS = 3
_CHECKED_TENTHS = range(2, 9)  # A slope needs two tenths, and after eight there is little left to save.

Curve = list[float]


class LossTracker:
    """One running trial's curve."""

    def __init__(self, epochs: int) -> None:
        self._epochs, self._lowest = epochs, inf
        self.curve: Curve = []
        self._ended_at: list[int] = []  # the epoch of each tenth

    def observe(self, epoch: int, loss: float) -> bool:
        """Record an epoch's loss. Returns whether it is time to ask `should_prune`."""
        self._lowest = min(self._lowest, loss)
        new = epoch * TENTHS // self._epochs - len(self.curve)
        self.curve += [self._lowest] * new
        self._ended_at += [epoch] * new
        # With fewer than ten epochs, the first one fills several tenths and shows no slope.
        return new > 0 and len(self.curve) in _CHECKED_TENTHS and epoch > self._ended_at[0]

    def final_curve(self) -> Curve | None:
        """All ten points: a trial that stopped early repeats its lowest loss."""
        return None if self._lowest == inf else self.curve + [self._lowest] * (TENTHS - len(self.curve))

    def should_prune(self, peers: Sequence[Curve]) -> bool:
        """Behind the median of the finished trials, and unable to beat their best even if it kept its slope."""
        if len(peers) < _MIN_PEERS:
            return False
        done, loss, epoch = len(self.curve), self.curve[-1], self._ended_at[-1]
        midway = done // 2 - 1
        slope = (self.curve[midway] - loss) / (epoch - self._ended_at[midway])  # per epoch, in the latter half
        behind = loss > median(peer[done - 1] for peer in peers)
        return behind and loss - slope * (self._epochs - epoch) > min(peer[-1] for peer in peers)
