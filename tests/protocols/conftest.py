import pytest

from tests.exports.samples import BRIEF, FEATURES, mixed_rows

NETWORK = {"model": {"type": "mlp", "layers": [{"units": 8}]}, "hyperparameters": BRIEF}


@pytest.fixture(scope="session")
def served(fitd):
    """Jobs by their target. `price` takes only numbers, and `stars` only an array."""
    dataset = fitd.upload(mixed_rows())
    return {
        "grade": fitd.train(dataset, "grade", features=FEATURES, alias="protocol-grades", **NETWORK),
        "sold": fitd.train(
            dataset, "sold", features=["size", "town"], threshold=0.8, model={"type": "logistic_regression"}
        ),
        "price": fitd.train(dataset, "price", features=["size", "gappy", "floor"], **NETWORK),
        "stars": fitd.train(dataset, "stars", features=["patch"], **NETWORK),
        "both": fitd.train(dataset, ["price", "rent"], features=["size"], **NETWORK),
    }
