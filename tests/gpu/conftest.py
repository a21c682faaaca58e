import pytest
import torch

from fitd_workers.trainers.gradient.engines.cuda import devices
from tests.gpu.stand_in import StandIn

NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no GPU")


@pytest.fixture(params=["stand-in", pytest.param("cuda:0", marks=NO_GPU)])
def device(request, monkeypatch):
    """Its name. Steps on it are captured, whatever the self-check would say."""
    if request.param == "stand-in":
        gpu = StandIn()
    else:
        gpu, _ = devices.checked_gpu(request.param)
    monkeypatch.setattr(devices, "checked_gpu", lambda _: (gpu, True))
    return request.param


@pytest.fixture
def gpu(device):
    return devices.checked_gpu(device)[0]
