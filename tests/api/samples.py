"""A small dataset with a known answer, and specs for it."""

import csv
import io
import uuid

import numpy as np

FEATURES = ["area", "district"]
LINEAR = {"features": FEATURES, "model": {"type": "linear_regression"}, "split": {"validation": 0.2, "test": 0.2}}
LOGISTIC = {"features": FEATURES, "model": {"type": "logistic_regression"}}
ROW = {"area": 100, "district": "north"}


def network(**hyperparameters):
    return {
        "features": FEATURES,
        "model": {"type": "mlp", "layers": [{"units": 8}]},
        "hyperparameters": hyperparameters,
    }


ENDLESS = network(epochs=1_000_000, batch_size=1)
WAITS_FOR_A_GPU = {**network(epochs=1), "device": "cuda"}


def price(area, district):
    return 3 * area + 50 * (district == "north") + 10


def houses(rows=200):
    random = np.random.default_rng(0)
    places = zip(random.uniform(40, 160, rows).round(1).tolist(), ["centre", "north"] * rows, strict=False)
    return [
        {
            "area": area,
            "district": district,
            "price": price(area, district) + random.normal(0, 1),
            "sold": "yes" if area + random.normal(0, 20) > 100 else "no",
        }
        for area, district in places
    ]


def fresh_name():
    return f"name-{uuid.uuid4().hex[:8]}"


def csv_rows(response, **dialect):
    assert response.status_code == 200, response.text
    assert response.headers["content-type"].startswith("text/csv")
    return list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig")), **dialect))
