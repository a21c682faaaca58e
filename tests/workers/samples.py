"""A small table, and jobs of a chosen length on it."""

import random

NETWORK = {"type": "mlp", "layers": [{"units": 64, "activation": "relu", "dropout": 0.1}] * 2}
ENDLESS = {"model": NETWORK, "hyperparameters": {"epochs": 1_000_000}}


def table(rows=2000):
    draw = random.Random(0)
    points = [[draw.gauss(0, 1) for _ in range(4)] for _ in range(rows)]
    return "a,b,c,d,y\n" + "".join(f"{a},{b},{c},{d},{a * b + c}\n" for a, b, c, d in points)


def spec(epochs, seed=0):
    options = {"epochs": epochs, "batch_size": 16, "schedule": {"type": "cosine"}}
    return {"model": NETWORK, "hyperparameters": options, "seed": seed}


def epochs_lasting(service, dataset, seconds):
    pace = min(point["seconds"] for point in service.history(service.train(dataset, "y", **spec(10))))
    return max(20, round(seconds / pace))


def result(service, job):
    """All that an interruption must leave as it would have been."""
    points = [(one["epoch"], one["train_loss"], one["validation_loss"]) for one in service.history(job)]
    return points, service.weights(job), job["metrics"]
