"""Runs the examples of docs/exports.md and docs/protocols.md, each of which ends with `predictions` for one house."""

import re
from pathlib import Path

import numpy as np

HOUSE = {"area": 85, "district": "north"}


def train_prices(service):
    districts = ["north", "south", "east"]
    rows = [{"area": 40 + at, "district": districts[at % 3], "price": 900 * at + 5000 * (at % 3)} for at in range(90)]
    spec = {"model": {"type": "mlp", "layers": [{"units": 8}]}, "hyperparameters": {"epochs": 5}}
    return service.train(service.upload(rows), "price", features=list(HOUSE), **spec)


def examples(page):
    text = (Path(__file__).parents[2] / "docs" / page).read_text()
    return re.findall(r"```python\n(.*?)```", text, re.DOTALL)


def check_example(code, service, job):
    code = code.replace("localhost:8000", f"127.0.0.1:{service.port}").replace('"prices"', repr(job["model"]))
    exec(code, names := {})
    wanted = service.predict(job, [HOUSE])["predictions"]
    np.testing.assert_allclose(np.ravel(np.asarray(names["predictions"])), wanted, rtol=1e-5)
