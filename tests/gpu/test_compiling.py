"""The fused step's kernels compile for GPUs that are not here, and the self-check has used all that any job will."""

from types import SimpleNamespace

import pytest
import torch

from tests.gpu.recipes import RECIPES, recipe
from tests.gpu.stand_in import StandIn

triton = pytest.importorskip("triton", reason="`make test-kernels` runs it")
from triton.backends.compiler import GPUTarget  # noqa: E402

from fitd_workers.trainers.gradient.engines.cuda import self_check  # noqa: E402
from fitd_workers.trainers.gradient.engines.cuda.fused.engine import FusedEngine  # noqa: E402
from fitd_workers.trainers.gradient.engines.cuda.fused.step import TILES  # noqa: E402

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU runs the kernels, which says more")
SHARED_BYTES = 2**16  # the most that a program gets on sm_75
ODD = [
    {"batch_size": 1, "model": {}, "inputs": 1},
    {"batch_size": 16, "rows": 64, "inputs": 16, "outputs": 16, "model": {"layers": [{"units": 1}, {"units": 16}]}},
    {"batch_size": 512, "rows": 1025, "outputs": 100, "model": {"layers": [{"units": 300}] * 4, "ensemble": 8}},
]


@pytest.mark.parametrize("capability", [(7, 5), (9, 0)])
def test_every_kernel_compiles_once_for_all_specs(monkeypatch, capability):
    gpu, compiled, run = StandIn(), {}, triton.JITFunction.run
    gpu.capability, target = capability, GPUTarget("cuda", 10 * capability[0] + capability[1], 32)
    driver = SimpleNamespace(
        get_current_device=lambda: target.arch, get_current_stream=lambda _: 0, get_current_target=lambda: target
    )

    def only_compile(self, *arguments, warmup, **options):
        kernel = run(self, *arguments, warmup=True, **options)
        compiled[kernel.hash] = kernel

    monkeypatch.setattr(triton.runtime.driver, "_active", driver)
    monkeypatch.setattr(triton.JITFunction, "run", only_compile)
    monkeypatch.setattr(self_check, "_compare", lambda *_: None)
    monkeypatch.setattr(self_check, "_TIMED", [])
    self_check.check(gpu)
    assert len(compiled) == 3 * len(TILES) + 1
    for kernel in compiled.values():
        assert kernel.asm["cubin"]
        assert kernel.metadata.shared <= SHARED_BYTES
        assert "tf32" not in kernel.asm["ptx"]

    for one in [*map(recipe, RECIPES), *(recipe("adam", **options) for options in ODD)]:
        self_check._train(FusedEngine(one.workload, lambda: None, gpu))
    assert len(compiled) == 3 * len(TILES) + 1
