"""An NVIDIA card that torch cannot use, behind a stand-in for the driver's library."""

import ctypes
import shutil
import subprocess

import pytest
import torch

from fitd.errors import InvalidInput
from fitd.runtime import machine
from fitd.store.resources import jobs, workers
from fitd_workers.runner import worker
from fitd_workers.supervisor import devices
from fitd_workers.supervisor.local import LocalSupervisor
from fitd_workers.trainers.gradient.engines.cuda import devices as cuda
from tests.service import eventually
from tests.store.samples import ADA, read
from tests.sweeps.samples import stored, table
from tests.workers.test_turns import LINEAR, submit

DRIVER = """
static const int cards[] = {CARDS};
int cuInit(unsigned flags) { return INIT; }
int cuDriverGetVersion(int *version) { *version = VERSION; return 0; }
int cuDeviceGetCount(int *count) { *count = sizeof cards / sizeof *cards; return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return 0; }
int cuDeviceGetAttribute(int *value, int attribute, int device) {
    *value = attribute == 75 ? cards[device] / 10 : attribute == 76 ? cards[device] % 10 : 0;
    return 0;
}
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    if not shutil.which("cc"):
        pytest.skip("The stand-in driver needs a C compiler.")
    monkeypatch.setattr(machine, "cores", lambda: 2)
    monkeypatch.setattr(machine, "memory_bytes", lambda: 64 << 30)

    def install(built_for, version, cards, init=0):
        defined = {"CARDS": ",".join(map(str, cards)), "VERSION": version, "INIT": init}
        options = [f"-D{name}={value}" for name, value in defined.items()]
        library, load = tmp_path / "libcuda.so.1", ctypes.CDLL
        subprocess.run(
            ["cc", "-shared", "-fPIC", "-xc", *options, "-o", library, "-"], input=DRIVER.encode(), check=True
        )
        monkeypatch.setattr(ctypes, "CDLL", lambda name: load(tmp_path / name))
        monkeypatch.setattr(devices, "_torchs_cuda", lambda: built_for)

    return install


def test_torchs_cuda_is_read_without_importing_it():
    assert devices._torchs_cuda() == torch.version.cuda


@pytest.mark.parametrize(
    ("setup", "planned", "why"),
    [
        (("13.0", 12080, [90]), ["cpu"] * 2, "update the driver"),
        (("12.6", 11080, [80]), ["cpu"] * 2, "driver for CUDA 11"),
        (("13.0", 13000, [61]), ["cpu"] * 2, "the card has 6.1"),
        (("13.0", 12020, [70]), ["cpu"] * 2, "the card has 7.0"),
        (("13.0", 13000, [90], 803), ["cpu"] * 2, "CUDA error 803"),
        (("13.0", 13000, [61, 75]), ["cuda:1"], "the other GPUs"),
        (("13.2", 13000, [75]), ["cuda:0"], ""),
        (("12.6", 12000, [61]), ["cuda:0"], ""),
        (("12.6", 13010, [90]), ["cuda:0"], ""),
        (("13.0", 13000, [90], 100), ["cpu"] * 2, ""),
        ((None, 13000, [90]), ["cpu"] * 2, ""),
    ],
)
def test_the_driver_tells_which_cards_cannot_work(install, caplog, setup, planned, why):
    install(*setup)
    assert devices.plan() == planned
    assert why in caplog.text if why else not caplog.text
    if why:
        with pytest.raises(InvalidInput, match="torch cannot use cuda:0"):
            devices.plan(1, "cuda:0")


@pytest.mark.parametrize(
    ("error", "ends"),
    [
        (RuntimeError("The NVIDIA driver on your system is too old (found version 12080)."), True),
        (torch.AcceleratorError("CUDA error: no kernel image is available for execution on the device\nMore."), True),
        (torch.AcceleratorError("CUDA error: out of memory"), False),
    ],
)
def test_a_worker_gives_up_a_card_that_fails_but_not_one_that_is_full(monkeypatch, caplog, error, ends):
    def fail(_):
        raise error

    monkeypatch.setattr(cuda, "checked_gpu", fail)
    if ends:
        with pytest.raises(SystemExit, match=str(devices.UNUSABLE_GPU_STATUS)):
            worker._check("cuda:0")
        assert caplog.messages[-1].endswith(str(error).splitlines()[0])
    else:
        worker._check("cuda:0")


@pytest.mark.skipif(torch.cuda.is_available(), reason="It needs a torch that cannot use the card.")
@pytest.mark.parametrize("database_env", ["sqlite"], indirect=True)
def test_a_card_that_only_torch_refuses_is_replaced_by_cpu_workers(db, install, tmp_path, capfd):
    install("12.6", 13000, [120])
    made = submit(db, stored(db, table(tmp_path)), ADA, **LINEAR)
    with LocalSupervisor(db.settings):
        assert [one.device for one in read(db, workers.live)] == ["cuda:0"]
        eventually(lambda: read(db, jobs.get, made).model, 180)
        assert [one.device for one in read(db, workers.live)] == ["cpu", "cpu"]
    assert read(db, jobs.get, made).attempt == 1
    assert "torch cannot use cuda:0" in capfd.readouterr().err
