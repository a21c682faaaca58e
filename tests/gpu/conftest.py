import pytest
import torch

from fitd_workers.trainers.gradient.engines.cuda import tenancy
from tests.gpu.stand_in import StandIn

NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no GPU")


@pytest.fixture(params=["stand-in", pytest.param("cuda:0", marks=NO_GPU)])
def device(request, monkeypatch):
    """Its name. Steps on it are captured, whatever the self-check would say."""
    if request.param == "stand-in":
        gpu = StandIn()
    else:
        gpu, _ = tenancy.checked(request.param)
    monkeypatch.setattr(tenancy, "checked", lambda _: (gpu, True))
    return request.param


@pytest.fixture
def gpu(device):
    return tenancy.checked(device)[0]
