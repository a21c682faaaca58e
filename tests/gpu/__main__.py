"""Run the GPU tests and then the GPU benchmark, from a checkout in which fitd need not be installed."""

import argparse
import random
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
    parser.add_argument("--earlier", type=Path, help="a checkout of an earlier release, to time its sweep too")
    options = parser.parse_args()
    if not (options.on_cpu or torch.cuda.is_available()):
        print("Skipped: torch finds no GPU.")
        return 0

    # The cut leaves out tests/conftest.py, which needs the whole service. A failed capture spoils only this process.
    chosen = options.k or ("not command" if options.on_cpu else "cuda")
    pytest = [sys.executable, "-m", "pytest", "-q", f"--confcutdir={HERE}", "-o", "pythonpath=. workers"]
    tests = subprocess.run([*pytest, "-k", chosen, HERE], cwd=ROOT, check=False)
    return benchmark(options.earlier, on_cpu=options.on_cpu) or tests.returncode


def benchmark(earlier: Path | None, *, on_cpu: bool) -> bool:
    """Whether a target was missed."""
    sys.path.insert(0, str(ROOT / "workers"))
    from benchmarks import report
    from benchmarks.gpu.section import measure
    from benchmarks.run import Run
    from fitd_workers.trainers.gradient.engines.cuda import devices
    from fitd_workers.trainers.gradient.engines.cuda.self_check import Trust
    from tests.gpu.stand_in import StandIn

    run = Run(quick=on_cpu, seed=random.randrange(10_000), data=None)
    if on_cpu:
        devices.checked_gpu = lambda _: (StandIn(), Trust(captures=True))
        names, conditions = ("stand-in", "cpu"), ""
    else:
        trust = devices.checked_gpu("cuda:0")[1]
        steps = "fused" if trust.fused_flop else "NOT FUSED" if trust.captures else "EAGER, as the self-check failed"
        names, conditions = ("cuda:0", "cuda:0"), f"{torch.cuda.get_device_name(0)}; steps are {steps}. "
    rows = []
    for row in measure(run, *names, earlier):
        rows.append(row)
        print(report.table([row]).splitlines()[-1], file=sys.stderr)
    print(f"\n{report.table(rows)}\n\n{conditions}{report.conditions(run, ['torch', 'triton', 'jax'])}")
    return not on_cpu and not all(verdict.met for row in rows for verdict in row.verdicts if verdict.target)


if __name__ == "__main__":
    sys.exit(main())
