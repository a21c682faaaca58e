"""A shape as jobs submitted over HTTP."""

from time import perf_counter

import numpy as np

from benchmarks.files import as_npz, as_parquet
from benchmarks.run import finished
from benchmarks.training.shapes import MOMENTUM, WEIGHT_DECAY, Layers, Shape
from tests.service import NO_SPLIT, Service


class Jobs:
    def __init__(self, service: Service, shape: Shape, held: np.ndarray, y: np.ndarray) -> None:
        self.service, self.shape = service, shape
        if shape.inputs == "one-hot":
            columns = {f"c{index}": np.char.mod("level %02d", codes) for index, codes in enumerate(held.T)}
            self.dataset = service.upload(as_parquet(**columns, y=y.ravel()), "data.parquet")
        else:
            self.dataset = service.upload(as_npz(x=held, y=y.ravel()), "data.npz")

    def starting_weights(self) -> Layers:
        """Those that every job of this shape starts from: its one step is too small to move them."""
        job = self._job(epochs=1, max_steps=1, learning_rate=1e-30)
        (network,) = self.service.weights(job)["networks"]
        return [(np.float32(layer["weight"]), np.float32(layer["bias"])) for layer in network["layers"]]

    def train(self, epochs: int, **options: object) -> tuple[float, list[dict]]:
        """The seconds from the POST to the finished job, and its history."""
        began = perf_counter()
        job = self._job(epochs=epochs, **options)
        return perf_counter() - began, self.service.history(job)

    def spec(self, **options: object) -> dict:
        shape = self.shape
        layers = [
            {"units": units, "activation": shape.activation, "dropout": shape.dropout} for units in shape.widths[1:-1]
        ]
        settings = {"optimizer": shape.optimizer, "learning_rate": shape.learning_rate, "batch_size": shape.batch}
        extra = {"sgd": {"momentum": MOMENTUM}, "adamw": {"weight_decay": WEIGHT_DECAY}}.get(shape.optimizer, {})
        return {
            "task": "regression" if shape.is_regression else "classification",
            "model": {"type": "mlp", "layers": layers} if layers else {"type": "softmax_regression"},
            "hyperparameters": settings | extra | options,
            "preprocessing": {"scale": "pixel" if shape.inputs == "images" else "none"}
            | ({"scale_target": False} if shape.is_regression else {}),
            "split": NO_SPLIT,
        }

    def _job(self, **options: object) -> dict:
        return finished(self.service, self.dataset, **self.spec(**options))


class EpochTimer:
    """An epoch by the client's clock: what each further one adds to a job's time.

    That leaves out reading the rows and scoring the model, which the peers are not asked to do, and keeps all that
    comes with an epoch, such as storing its history.
    """

    def __init__(self, jobs: Jobs, epochs: int, longer_by_seconds: float) -> None:
        self.jobs, self.epochs = jobs, epochs
        _, history = jobs.train(epochs)
        self.loss = history[-1]["train_loss"]
        # Few enough that the longer job is not timed on rows that it has learnt by heart.
        self.further = min(max(2, round(longer_by_seconds / history[-1]["seconds"])), 200)
        self.short, self.long, self.own = [], [], []

    def take_turn(self) -> None:
        self.short.append(self.jobs.train(self.epochs)[0])
        seconds, history = self.jobs.train(self.epochs + self.further)
        self.long.append(seconds)
        self.own += [point["seconds"] for point in history]

    def seconds(self) -> float:
        """Noise in a difference could flatter, so it never counts as less than the fastest epoch in the histories."""
        return max((min(self.long) - min(self.short)) / self.further, min(self.own))
