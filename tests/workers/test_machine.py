import os
import re
from contextlib import closing
from pathlib import Path

import pytest

from fitd.errors import InvalidInput
from fitd.runtime import machine
from fitd.runtime.settings import Settings
from fitd.store.queue import Claim
from fitd_workers.supervisor import devices
from fitd_workers.supervisor.shared_claims import SharedClaims

VERSION_1 = "5:cpu,cpuacct:/docker/x\n4:memory:/docker/x"


@pytest.mark.parametrize(
    ("membership", "files", "cores", "memory"),
    [
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, 8, None),
        ("0::/", {"cpu.max": "50000 100000", "memory.max": "1000"}, 1, 1000),
        ("0::/a/b", {"a/cpu.max": "350000 100000", "a/b/cpu.max": "max 100000", "a/b/memory.max": "7"}, 3, 7),
        (VERSION_1, {"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}, 2, None),
        (
            VERSION_1,
            {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "1", "memory/memory.limit_in_bytes": "9"},
            8,
            9,
        ),
    ],
)
def test_a_containers_limits_count(tmp_path, monkeypatch, membership, files, cores, memory):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    assert (machine.cores(), machine.memory_bytes()) == (cores, memory or machine.psutil.virtual_memory().total)


def test_there_is_a_worker_for_each_gpu_or_else_for_each_core(monkeypatch):
    monkeypatch.setattr(machine, "cores", lambda: 4)
    monkeypatch.setattr(machine, "memory_bytes", lambda: 64 << 30)
    monkeypatch.setattr(devices, "gpu_faults", lambda: [None, None])
    assert devices.plan() == ["cuda:0", "cuda:1"]
    assert devices.plan(3) == ["cuda:0", "cuda:1", "cuda:0"]
    assert (devices.plan(1, "cuda:1"), devices.plan(1, "cpu"), devices.plan(0)) == (["cuda:1"], ["cpu"], [])
    monkeypatch.setattr(devices, "gpu_faults", list)
    assert devices.plan() == ["cpu"] * 4
    for wrong in ("cuda:0", "gpu"):
        with pytest.raises(InvalidInput, match=wrong):
            devices.plan(1, wrong)


def test_the_roster_counts_every_busy_worker_of_the_machine():
    with closing(SharedClaims.create(3)) as ours, closing(SharedClaims(os.dup(ours.descriptor))) as theirs:
        theirs.set_claim(2, Claim("job_1", 7))
        ours.set_busy_elsewhere(2, 2)
        assert [ours.claim(seat) for seat in range(3)] == [None, None, Claim("job_1", 7)]
        assert theirs.threads(12, 12) == 4
        theirs.set_claim(0, Claim("job_2", 1))
        assert (ours.threads(12, 12), ours.threads(2, 2)) == (3, 1)


def test_containers_share_their_machines_cores_and_keep_their_own_quotas():
    with closing(SharedClaims.create(1)) as claims:
        claims.set_claim(0, Claim("job_1", 1))
        claims.set_busy_elsewhere(on_host=0, on_cores=3)
        assert (claims.threads(16, 16), claims.threads(2, 16)) == (4, 2)


def test_a_core_group_follows_the_kernel_and_the_cores_but_not_the_host_name(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "_BOOT_ID", tmp_path / "boot_id")

    def group(boot_id, cores, host):
        machine._BOOT_ID.write_text(boot_id)
        monkeypatch.setattr(machine, "affinity", lambda: cores)
        monkeypatch.setattr(machine.socket, "gethostname", lambda: host)
        return machine.core_group()

    assert group("a", [0, 1], "first") == group("a", [0, 1], "second")
    assert len({group("a", [0, 1], "first"), group("a", [2, 3], "first"), group("b", [0, 1], "first")}) == 3


def test_each_setting_is_documented():
    manual = (Path(__file__).parents[2] / "docs/operating.md").read_text()
    documented = set(re.findall(r"^\| `FITD_(\w+)`", manual, re.MULTILINE))
    assert documented == {name.upper() for name in Settings.model_fields}
