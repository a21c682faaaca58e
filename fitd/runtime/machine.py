"""The cores and memory that this process may use, within its container's limits."""

import hashlib
import os
import socket
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")  # Linux draws it at boot, and all its containers see the same.


def affinity() -> list[int]:
    """The numbers of the cores that this process may run on. A container's quota may give it only a part of them."""
    return sorted(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))


def core_group() -> str:
    """The same for processes that run on the same cores of one machine, whatever their containers' host names."""
    kernel = _BOOT_ID.read_text() if os.access(_BOOT_ID, os.R_OK) else socket.gethostname()
    return hashlib.sha256(f"{kernel} {affinity()}".encode()).hexdigest()[:12]


def cores() -> int:
    quotas = [*_limits("", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return max(1, min([len(affinity()), *(quota // period for quota, period in quotas)]))


def memory_bytes() -> int:
    limits = [*_limits("", "memory.max"), *_limits("memory", "memory.limit_in_bytes")]
    return min([psutil.virtual_memory().total, *(limit for (limit,) in limits)])


def _limits(controller: str, *files: str) -> Iterator[list[int]]:
    """The numbers in these files, for our cgroup and each above it that sets a limit. Version 2's controller is ''."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else []:
        _, controllers, path = line.split(":", 2)
        if controller not in controllers.split(","):
            continue
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents):
            with suppress(OSError):
                words = [word for name in files for word in (_CGROUPS / controller / group / name).read_text().split()]
                if all(map(str.isdigit, words)):  # No limit is "max" or "-1".
                    yield list(map(int, words))
