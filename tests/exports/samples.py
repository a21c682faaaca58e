"""A table with every kind of column, and the runtimes that load each export."""

import io
import json
import os
import zipfile
from datetime import UTC, datetime

import numpy as np

# Both are read when their library loads. ONNX Runtime reports to its maker unless it is told not to.
os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "KERAS_BACKEND": "torch"}

FEATURES = ["size", "gappy", "open", "when", "town", "zip", "floor", "patch"]
TOWNS = ["Ås", "Bergen", "Oslo", "Tromsø", "東京", "None of these"]
BRIEF = {"epochs": 3, "learning_rate": 0.01}


def mixed_rows(count=240, seed=0):
    random = np.random.default_rng(seed)
    rows = []
    for index in range(count):
        size, floor = float(random.normal(80, 20)), int(random.integers(0, 4))
        row = {
            "size": size,
            "gappy": None if index % 7 == 0 else float(random.exponential(3)),
            "open": None if index % 11 == 0 else bool(random.integers(2)),
            "when": None if index % 13 == 0 else moment(int(random.integers(-4e7, 4e7))),
            "town": None if index % 9 == 0 else TOWNS[min(int(random.exponential(2)), 5)],
            "zip": f"{random.integers(1, 5):04}",
            "floor": floor,
            "patch": random.normal(5, 2, (2, 3)).tolist(),
        }
        score = size + 5 * floor + float(random.normal(0, 10))
        grade = int(score > 75) + int(score > 100)
        targets = {"price": 1000 + 30 * score, "rent": score**2 / 100 + 1, "sold": score > 90, "stars": 2 * grade - 1}
        rows.append(row | targets | {"grade": ["low", "middle", "høy"][grade], "rate": [0.5, 1, 2.5][grade]})
    return rows


def moment(seconds):
    return datetime.fromtimestamp(seconds, UTC).replace(tzinfo=None).isoformat()


def asked_rows():
    """New rows, among them ones with gaps, unseen categories and numbers far out."""
    rows = [{name: row[name] for name in FEATURES} for row in mixed_rows(40, seed=1)]
    rows[1] |= dict.fromkeys(FEATURES)
    rows[2] |= {"town": "Atlantis", "zip": "9999", "floor": 17}
    rows[3] |= {"size": 400.0, "gappy": -20.0, "patch": [[1, None, 3], [4, 5, 60]]}
    rows[4] |= {"town": " Oslo", "zip": "2"}
    rows[5] |= {"town": "NA"}
    return rows


def export(service, job, format):
    response = service.http.get(f"/v1/models/{job['model']}/export", params={"format": format})
    assert response.status_code == 200, response.text
    return response.content


def onnx_session(content):
    import onnx
    import onnxruntime

    onnx.checker.check_model(content, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(content, options)


def run_onnx(content, rows):
    """The outputs for JSON rows, fed as docs/exports.md says."""
    session, columns = onnx_session(content), {}
    for one in session.get_inputs():
        cells = [row[one.name] for row in rows]
        if one.type == "tensor(string)":
            columns[one.name] = np.array(["" if cell is None else str(cell) for cell in cells], object)
        else:
            cells = [np.full(one.shape[1:], np.nan) if cell is None else _seconds(cell) for cell in cells]
            columns[one.name] = np.array(cells, np.float64).reshape(len(rows), *one.shape[1:])
    return session.run(None, columns)


def _seconds(cell):
    return datetime.fromisoformat(cell).replace(tzinfo=UTC).timestamp() if isinstance(cell, str) else cell


def run_numpy(content, x):
    from scipy.special import erf, expit

    activations = {
        "identity": lambda z: z,
        "relu": lambda z: z * (z > 0),
        "leaky_relu": lambda z: np.where(z > 0, z, z / 100),
        "sigmoid": expit,
        "tanh": np.tanh,
        "gelu": lambda z: z * (1 + erf(z / 2**0.5)) / 2,
        "silu": lambda z: z * expit(z),
    }
    arrays = np.load(io.BytesIO(content))
    about = json.loads(arrays.get("fitd.json") or arrays.zip.comment)
    for depth, name in enumerate(about["activations"]):
        x = activations[name](x @ arrays[f"{2 * depth}.weight"].T + arrays[f"{2 * depth}.bias"])
    return x, about


def run_torch(path, x):
    import torch
    from safetensors import safe_open
    from safetensors.torch import load_file

    names = {"identity": "Identity", "relu": "ReLU", "leaky_relu": "LeakyReLU", "gelu": "GELU", "silu": "SiLU"}
    with safe_open(path, "pt") as file:
        about = json.loads(file.metadata()["fitd"])
    state, network = load_file(path), torch.nn.Sequential()
    for depth, name in enumerate(about["activations"]):
        network.append(torch.nn.Linear(*reversed(state[f"{2 * depth}.weight"].shape)))
        network.append(getattr(torch.nn, names.get(name, name.title()))())
    network.load_state_dict(state)
    return network(torch.tensor(x, dtype=torch.float32)).detach().numpy(), about


def run_keras(path, x):
    import keras

    with zipfile.ZipFile(path) as archive:
        about = json.loads(archive.read("metadata.json"))["fitd"]
    return keras.saving.load_model(path).predict(x, verbose=0), about
