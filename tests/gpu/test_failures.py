"""What goes wrong on a GPU: capture that cannot be trusted, too little memory, and a broken context."""

import os
import subprocess
import sys
import weakref

import pytest
import torch

from fitd.errors import JobFailure
from fitd_workers.trainers.gradient.engines.cuda import devices, self_check
from fitd_workers.trainers.gradient.engines.cuda.engine import GpuEngine
from fitd_workers.trainers.gradient.engines.torch import engine as torch_engine
from fitd_workers.trainers.gradient.engines.torch import networks as torch_networks
from fitd_workers.trainers.gradient.engines.torch.optimizer import TensorRateOptimizer
from tests.gpu.recipes import recipe
from tests.gpu.stand_in import StandIn
from tests.gpu.test_replay import assert_close


def run_python(program, **variables):
    environment = os.environ | variables | {"PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True, check=False)


def raising(error):
    def fail(*_):
        raise error

    return fail


def test_without_triton_steps_are_captured(torch_device, monkeypatch, caplog):
    for name in [name for name in sys.modules if ".cuda.fused." in name]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "triton", None)
    assert self_check.check(devices.checked_gpu(torch_device)[0]) == (True, 0)
    assert "are not fused" in caplog.text


@pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no GPU")
def test_without_a_c_compiler_a_job_trains_on_cuda(tmp_path):
    program = """if True:
        from fitd_workers.trainers.gradient.engines.cuda.devices import checked_gpu
        from tests.gpu.recipes import recipe
        print(checked_gpu("cuda:0")[1], recipe("adam").train(device="cuda:0")[0].stopped_by)
    """
    done = run_python(program, CC="false", TRITON_CACHE_DIR=str(tmp_path))
    assert done.stdout == "Trust(captures=True, fused_flop=0) epochs\n", done.stderr


def test_the_self_check_notices_a_rate_that_is_read_on_the_host(monkeypatch):
    apply = TensorRateOptimizer.apply
    monkeypatch.setattr(
        TensorRateOptimizer, "apply", lambda self, gradient, rate: apply(self, gradient, torch.full((), rate[0].item()))
    )
    assert not self_check.check(StandIn()).captures


def test_the_self_check_notices_a_frozen_dropout_mask(monkeypatch):
    forward = torch_networks.Networks.forward
    monkeypatch.setattr(torch_networks.Networks, "forward", lambda self, x, step, row: forward(self, x, int(step), row))
    assert not self_check.check(StandIn()).captures


def test_where_capture_fails_steps_run_eagerly(monkeypatch, caplog):
    monkeypatch.setattr(StandIn, "capture", raising(RuntimeError("operation not permitted when stream is capturing")))
    monkeypatch.setattr(devices, "Gpu", StandIn)
    monkeypatch.setattr(devices, "checked_gpu", devices.checked_gpu.__wrapped__)
    assert_close(recipe("adamw").train(device="stand-in"), recipe("adamw").train())
    assert "run eagerly" in caplog.text


def test_divergence_is_found(device):
    with pytest.raises(JobFailure, match="diverged"):
        recipe("sgd", loss="mse", model={}, learning_rate=1e20).train(device=device)


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError("no room"), torch.AcceleratorError("CUDA error: out of memory")]
)
def test_too_little_memory_fails_the_job_and_frees_its_tensors(device, monkeypatch, error):
    held = []

    def run_out(self, *_):
        parameters = self.networks.flat
        held.append(weakref.ref(parameters))
        raise error

    with monkeypatch.context() as patch:
        patch.setattr(GpuEngine, "run", run_out)
        with pytest.raises(JobFailure, match="ran out of memory; use fewer units") as failure:
            recipe("adam").train(device=device)
    assert failure.value.code == "out_of_memory"
    assert held[0]() is None
    assert_close(recipe("adam").train(device=device), recipe("adam").train())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no GPU")
@pytest.mark.parametrize("device", ["cuda:0"], indirect=True)
def test_after_really_running_out_the_next_job_trains(device):
    before = recipe("adam").train(device=device)
    allocated, total = torch.cuda.memory_allocated(), torch.cuda.mem_get_info()[1]
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 2**27) / total)
    try:
        with pytest.raises(JobFailure, match="ran out of memory"):
            recipe("adam", model={"layers": [{"units": 4000}] * 2}).train(device=device)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert torch.cuda.memory_allocated() <= allocated
    assert_close(recipe("adam").train(device=device), before)


@pytest.mark.parametrize(
    "error", [torch.AcceleratorError("an illegal access"), RuntimeError("CUDA error: CUBLAS_STATUS_EXECUTION_FAILED")]
)
def test_any_other_fault_of_the_device_ends_the_worker(device, monkeypatch, error):
    monkeypatch.setattr(torch_engine, "as_array", raising(error))
    with pytest.raises(SystemExit, match=str(error)):
        recipe("adam").train(device=device)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no GPU")
def test_a_real_fault_of_cuda_ends_the_process():
    """A class that the network lacks fails an assertion in torch's loss, and so every later call."""
    program = """if True:
        from tests.gpu.recipes import recipe
        one = recipe("nesterov", precision="bfloat16")
        one.rows.y[20] = 99
        one.train(device="cuda:0")
    """
    done = run_python(program)
    assert done.returncode == 1
    assert "The worker ends, since cuda:0 failed" in done.stderr
