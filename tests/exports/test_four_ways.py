import subprocess
import sys
from pathlib import Path

import numpy as np

EXAMPLE = Path(__file__).parents[2] / "examples/four_ways.py"


def test_numpy_keras_pytorch_and_fitd_end_on_the_same_weights(fitd):
    done = subprocess.run([sys.executable, EXAMPLE], env=fitd.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    table = {name: list(map(float, values)) for name, *values in map(str.split, done.stdout.splitlines()[1:5])}
    assert list(table) == ["NumPy", "Keras", "PyTorch", "fitd"]
    np.testing.assert_allclose(list(table.values()), [table["NumPy"]] * 4, atol=1e-5, rtol=0)
    np.testing.assert_allclose(table["fitd"], [2, -3.4, 4.2], atol=0.05)
