"""Run the GPU tests and then the GPU benchmark, from a checkout in which fitd need not be installed."""

import argparse
import subprocess
import sys
from pathlib import Path

import torch

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.gpu", description=__doc__)
    parser.add_argument("--on-cpu", action="store_true", help="try this command itself, at a tiny size")
    parser.add_argument("-k", help="the tests to run, as for pytest; by default those on the device")
    options = parser.parse_args()
    if not (options.on_cpu or torch.cuda.is_available()):
        print("Skipped: torch finds no GPU.")
        return 0

    # The cut leaves out tests/conftest.py, which needs the whole service. A failed capture spoils only this process.
    chosen = options.k or ("not command" if options.on_cpu else "cuda")
    pytest = [sys.executable, "-m", "pytest", "-q", f"--confcutdir={HERE}", "-o", "pythonpath=. workers"]
    tests = subprocess.run([*pytest, "-k", chosen, HERE], cwd=ROOT, check=False)
    return benchmark(on_cpu=options.on_cpu) or tests.returncode


def benchmark(*, on_cpu: bool) -> bool:
    """Whether a target was missed."""
    sys.path.insert(0, str(ROOT / "workers"))
    from benchmarks import gpu
    from fitd_workers.gradient.gpu import tenancy
    from tests.gpu.stand_in import StandIn

    if on_cpu:
        tenancy.checked = lambda _: (StandIn(), True)
        print("On a CPU, so these figures say nothing about a GPU.")
        comparisons = gpu.measure("stand-in", "cpu", gpu.TINY)
    else:
        steps = "captured" if tenancy.checked("cuda:0")[1] else "EAGER, as the self-check failed"
        print(f"{torch.cuda.get_device_name(0)}, torch {torch.__version__}. Steps are {steps}.")
        comparisons = gpu.measure("cuda:0", "cuda:0", gpu.FULL)
    missed = False
    for one in comparisons:
        verdict = "not judged" if on_cpu else "met" if one.times >= one.target else "MISSED"
        missed |= verdict == "MISSED"
        print(
            f"{one.work}: fitd {one.rates[0]:,.1f}, {one.peer} {one.rates[1]:,.1f}; {one.times:.2f}x, "
            f"target {one.target}x {verdict}; validation loss {one.losses[0]:.3f} and {one.losses[1]:.3f}",
            flush=True,
        )
    return missed


if __name__ == "__main__":
    sys.exit(main())
