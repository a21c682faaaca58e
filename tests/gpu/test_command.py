import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
SERVICE_ONLY = ["sqlalchemy", "psycopg", "fastapi", "numba", "polars", "pyarrow", "orjson", "pydantic_settings"]


def command(*arguments, **environment):
    line = [sys.executable, "-m", "tests.gpu", *arguments]
    return subprocess.run(line, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True, check=False)


def test_the_command_skips_without_a_gpu():
    done = command(CUDA_VISIBLE_DEVICES="")
    assert (done.returncode, done.stdout) == (0, "Skipped: torch finds no GPU.\n")


def test_the_command_runs_on_a_cpu_without_the_libraries_of_the_service(tmp_path):
    for name in SERVICE_ONLY:
        (tmp_path / f"{name}.py").write_text(f"raise ModuleNotFoundError(name={name!r})")
    done = command("--on-cpu", "-k", "divergence", PYTHONPATH=str(tmp_path), PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    assert done.returncode == 0, done.stdout + done.stderr
    assert " passed" in done.stdout
    assert "| a step of 6-8-8-3, batch 16 |" in done.stdout
    assert "| 3 trials of 2 epochs |" in done.stdout
    assert "unequal" not in done.stdout
