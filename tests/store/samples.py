"""The least that it takes to make each kind of row."""

from fitd.specs.dataset import Profile
from fitd.specs.history import Epoch
from fitd.specs.job import JobSpec
from fitd.specs.model import ModelInfo
from fitd.specs.token import TokenRequest
from fitd.store import blobs, queue
from fitd.store.blobs import collector
from fitd.store.queue import results
from fitd.store.resources import datasets, jobs, models, tokens
from fitd.store.resources.ownership import LOCAL, Caller

ADA, BO = Caller("ada", admin=False), Caller("bo", admin=False)
SUMMARY = ModelInfo(
    type="linear_regression",
    task="regression",
    target="y",
    features=[],
    classes=None,
    positive_class=None,
    threshold=None,
    metrics={"train": {"rows": 1}},
    example={},
)


def read(db, function, *arguments, **options):
    with db.read() as connection:
        return function(connection, *arguments, **options)


def write(db, function, *arguments, **options):
    with db.write() as connection:
        return function(connection, *arguments, **options)


def token(db, name, role="train"):
    write(db, tokens.create, TokenRequest(role=role, name=name))
    return Caller(name, admin=role == "admin")


def dataset(db, content=b"table", caller=LOCAL, **options):
    with blobs.staged(db, content) as blob:
        return write(db, datasets.create, blob, Profile(rows=1, columns=[], notes=[]), caller, **options)


def job(db, data=None, caller=LOCAL, gpu_saving=0.0, **spec):
    spec = JobSpec(dataset=(data or dataset(db)).id, target="y", **spec)
    return write(db, jobs.create, spec, [], caller, gpu_saving=gpu_saving)


def model(db, caller=LOCAL):
    with blobs.staged(db, b"model") as blob:
        return write(db, models.create, blob, SUMMARY, created_by=caller.name)


def claim(db, worker="w", device="cpu", lease=60):
    return write(db, queue.claim, worker, device, lease)


def points(first, last, seconds=1.0):
    return [
        Epoch(epoch=number, train_loss=1 / number, validation_loss=None, learning_rate=0.1, seconds=seconds)
        for number in range(first, last + 1)
    ]


def progress(db, held, first, last, checkpoint=None):
    fields = {"epoch": last, "eta_seconds": 1.0, "lease_seconds": 60}
    with blobs.staged(db, checkpoint or b"") as blob:
        write(db, results.progress, held, points(first, last), checkpoint=checkpoint and blob, **fields)


def succeed(db, held, **options):
    with blobs.staged(db, b"model") as blob:
        return write(db, results.succeed, held, blob, SUMMARY, {"metrics": SUMMARY.metrics}, **options)


def collect(db):
    for _ in collector.steps(db):
        pass
