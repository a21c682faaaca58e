"""How much work goes into a slice, and on how many threads. Both follow the clock, and neither changes a result."""

from collections.abc import Callable

SLICE_SECONDS = 0.03
TRIAL_SECONDS = 0.004  # a slice that tries the number of threads that was slower last time
WORTH_SHARING_SECONDS = 0.0003  # waking a thread takes about a fifth of this
LOST_SHARE = 0.02  # of the time, to the slower number of threads: the more a slice lost, the later the next trial
LONGEST_WAIT_SECONDS = 2.0


class Pace:
    """For one kind of work, in units of equal cost."""

    def __init__(self, allowed_threads: Callable[[], int]) -> None:
        self._allowed_threads = allowed_threads
        self._cost = {False: 0.0, True: 0.0}  # seconds a unit, by whether threads share it; 0 until it is known
        self._share = False
        self._until_trial = 0.0

    def next(self, units_left: int) -> tuple[int, int]:
        """The units and the threads of the next slice."""
        if not self._cost[False]:
            return 1, 1
        threads = self._allowed_threads() if self._cost[False] * units_left > WORTH_SHARING_SECONDS else 1
        trial = threads > 1 and self._until_trial <= 0
        share = threads > 1 and self._share != trial
        units = int((TRIAL_SECONDS if trial else SLICE_SECONDS) / (self._cost[share] or self._cost[False]))
        # A short remainder joins this slice, as it would be too small to share or to time.
        return units_left if units_left <= units * 1.5 else max(units, 1), threads if share else 1

    def threads(self) -> int:
        """For other work of a similar kind."""
        return self._allowed_threads() if self._share else 1

    def record(self, units: int, threads: int, seconds: float) -> None:
        shared = threads > 1
        self._cost[shared] = max(seconds, 1e-7) / units
        self._until_trial -= seconds
        if not self._cost[True]:
            return
        self._share = self._cost[True] < self._cost[False]
        if shared != self._share:
            lost = seconds - units * self._cost[self._share]
            longest = max(LONGEST_WAIT_SECONDS, self._cost[shared] / LOST_SHARE)
            self._until_trial = min(lost / LOST_SHARE + SLICE_SECONDS, longest)
