"""The model that is served, and the same rows as each server's request."""

from dataclasses import dataclass

import numpy as np
import orjson

from benchmarks import files
from benchmarks.load import Post
from benchmarks.run import finished
from tests.service import Service

FEATURES = files.names(16)
NETWORK = {"features": FEATURES, "model": {"type": "mlp", "layers": [{"units": 64}, {"units": 64}]}}


@dataclass(frozen=True)
class Served:
    """A 16-64-64-2 network behind an alias, called with a token."""

    service: Service
    dataset: dict
    headers: dict[str, str]

    @classmethod
    def on(cls, service: Service, seed: int) -> "Served":
        secret = service.http.post("/v1/tokens", json={"role": "admin"}).raise_for_status().json()["secret"]
        headers = {"Authorization": f"Bearer {secret}"}
        service.http.headers.update(headers)
        dataset = service.upload(files.table(5000, len(FEATURES), seed).write_csv())
        finished(service, dataset, **NETWORK, hyperparameters={"epochs": 2}, alias="network")
        return cls(service, dataset, headers)

    def weights(self) -> bytes:
        return self.service.http.get("/v1/models/network/export?format=npz").raise_for_status().content

    def named(self, x: np.ndarray) -> Post:
        return Post(self.service.port, "/v1/models/network/predict", _named("rows", x), self.headers)

    def tensor(self, x: np.ndarray) -> Post:
        return Post(self.service.port, "/v2/models/network/infer", _tensor(x), self.headers)


def rows(count: int) -> np.ndarray:
    return np.random.default_rng(0).normal(size=(count, len(FEATURES))).round(5)


def for_peer(name: str, port: int, x: np.ndarray) -> Post:
    match name:
        case "FastAPI":
            return Post(port, "/predict", _named("rows", x))
        case "MLflow":
            return Post(port, "/invocations", _named("dataframe_records", x))
    return Post(port, "/v2/models/network/infer", _tensor(x))


def probabilities(post: Post) -> np.ndarray:
    match post.send().json():
        case {"probabilities": found} | {"predictions": {"probabilities": found}}:
            return np.ravel(found)
        case reply:
            return next(np.ravel(output["data"]) for output in reply["outputs"] if output["name"] == "probabilities")


def _named(key: str, x: np.ndarray) -> bytes:
    return orjson.dumps({key: [dict(zip(FEATURES, row, strict=True)) for row in x.tolist()]})


def _tensor(x: np.ndarray) -> bytes:
    return orjson.dumps({"inputs": [{"name": "x", "shape": x.shape, "datatype": "FP32", "data": x.ravel().tolist()}]})
