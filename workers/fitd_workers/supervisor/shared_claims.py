"""Which job each worker process is running, in memory shared with the supervisor, so that neither waits on a lock."""

import mmap
import os
import struct
import tempfile
from typing import Self

from fitd.store.queue import Claim

# A worker's slot holds one byte that is 1 while it is busy, then its job's id and attempt.
# One more slot comes first. Its first two bytes count other supervisors' busy workers on this host and on these cores.
_CLAIM = struct.Struct("32sI")
_SLOT_BYTES = 64


class SharedClaims:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._memory = mmap.mmap(descriptor, 0)

    @classmethod
    def create(cls, slots: int) -> Self:
        with tempfile.TemporaryFile() as file:
            file.write(bytes(_SLOT_BYTES * (slots + 1)))
            file.flush()
            return cls(os.dup(file.fileno()))

    def close(self) -> None:
        self._memory.close()
        os.close(self.descriptor)

    def set_claim(self, slot: int, claim: Claim | None) -> None:
        start = _SLOT_BYTES * (slot + 1)
        self._memory[start] = 0
        if claim:
            _CLAIM.pack_into(self._memory, start + 1, claim.job.encode(), claim.attempt)
            self._memory[start] = 1

    def claim(self, slot: int) -> Claim | None:
        """A read that races with `set_claim` may mix two claims. That matches no job, and the next read is right."""
        start = _SLOT_BYTES * (slot + 1)
        job, attempt = _CLAIM.unpack_from(self._memory, start + 1)
        return Claim(job.rstrip(b"\0").decode(), attempt) if self._memory[start] else None

    def set_busy_elsewhere(self, on_host: int, on_cores: int) -> None:
        """How many workers of other supervisors are running a job. A container is a host of its own."""
        self._memory[:2] = bytes((min(on_host, 255), min(on_cores, 255)))

    def threads(self, host_cores: int, shared_cores: int) -> int:
        """A job's even share of what its host may use, and of the cores that it shares with other containers."""
        ours = max(1, sum(self._memory[_SLOT_BYTES::_SLOT_BYTES]))
        return max(1, min(host_cores // (ours + self._memory[0]), shared_cores // (ours + self._memory[1])))
