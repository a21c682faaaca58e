import os

import pytest
import torch

from fitd_workers.trainers.gradient.engines.cuda import devices
from fitd_workers.trainers.gradient.engines.cuda.self_check import Trust
from tests.gpu.stand_in import StandIn

NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no GPU")
NO_INTERPRETER = pytest.mark.skipif(not os.environ.get("TRITON_INTERPRET"), reason="`make test-kernels` runs it")
ON_TORCH = ["stand-in", pytest.param("cuda:0", marks=NO_GPU)]
FUSED_ON_CUDA = pytest.param("cuda:0 fused", marks=NO_GPU)


def trusted(request, monkeypatch):
    """The device's name. Steps on it are captured, or fused, whatever the self-check would say."""
    name, _, fused = request.param.partition(" ")
    gpu = devices.checked_gpu(name)[0] if name == "cuda:0" else StandIn()
    monkeypatch.setattr(devices, "checked_gpu", lambda _: (gpu, Trust(captures=True, fused_flop=10**10 * bool(fused))))
    return name


@pytest.fixture(params=[*ON_TORCH, FUSED_ON_CUDA])
def device(request, monkeypatch):
    return trusted(request, monkeypatch)


@pytest.fixture(params=ON_TORCH)
def torch_device(request, monkeypatch):
    return trusted(request, monkeypatch)


@pytest.fixture(params=[pytest.param("interpreter fused", marks=NO_INTERPRETER), FUSED_ON_CUDA])
def fused_device(request, monkeypatch):
    """Fails a test in which no step was fused."""
    from fitd_workers.trainers.gradient.engines.cuda.fused.step import FusedStep

    loaded, load = [], FusedStep.load
    monkeypatch.setattr(FusedStep, "load", lambda *arguments: loaded.append(load(*arguments)))
    yield trusted(request, monkeypatch)
    assert loaded


@pytest.fixture
def gpu(device):
    return devices.checked_gpu(device)[0]
