"""Memory that a supervisor shares with its children, so that neither ever waits for the other."""

import mmap
import os
import struct
import tempfile
from typing import Self

from fitd.store.queue import Claim

_SEAT = struct.Struct("32sI")  # after one byte that is 1 while the worker is busy: its job and attempt
_WIDTH = 64  # bytes a seat; the first is the supervisor's


class SharedClaims:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._memory = mmap.mmap(descriptor, 0)

    @classmethod
    def create(cls, seats: int) -> Self:
        with tempfile.TemporaryFile() as file:
            file.write(bytes(_WIDTH * (seats + 1)))
            file.flush()
            return cls(os.dup(file.fileno()))

    def close(self) -> None:
        self._memory.close()
        os.close(self.descriptor)

    def set_claim(self, seat: int, claim: Claim | None) -> None:
        start = _WIDTH * (seat + 1)
        self._memory[start] = 0
        if claim:
            _SEAT.pack_into(self._memory, start + 1, claim.job.encode(), claim.attempt)
            self._memory[start] = 1

    def claim(self, seat: int) -> Claim | None:
        """A read that races with `set_claim` may mix two claims. That matches no job, and the next read is right."""
        start = _WIDTH * (seat + 1)
        job, attempt = _SEAT.unpack_from(self._memory, start + 1)
        return Claim(job.rstrip(b"\0").decode(), attempt) if self._memory[start] else None

    def set_busy_elsewhere(self, workers: int) -> None:
        """How many workers of other supervisors are running a job on this machine."""
        self._memory[0] = min(workers, 255)

    def busy(self) -> int:
        """How many workers are running a job on this machine."""
        return sum(self._memory[::_WIDTH])
