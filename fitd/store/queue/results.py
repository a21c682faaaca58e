"""What a worker writes for the job that it has claimed. Each function raises ClaimLost before it changes anything."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Row, Update, bindparam, update

from fitd.specs.base import Notice
from fitd.specs.history import Epoch
from fitd.specs.job import Promotion
from fitd.specs.metrics import Metrics
from fitd.specs.model import ModelInfo
from fitd.specs.warnings import raise_if_named
from fitd.store import blobs, queue
from fitd.store.blobs import given_weights, metric_tables
from fitd.store.database import wakeups
from fitd.store.database.dialects import NOW
from fitd.store.queue import Claim, ClaimLost
from fitd.store.resources import aliases, completion, datasets, history, models
from fitd.store.tables import jobs

Artifacts = Mapping[blobs.Kind, blobs.Staged]
_NO_ARTIFACTS: Artifacts = {}
_UPDATE = update(jobs).where(queue.FENCE)
_RENEW = _UPDATE.values(lease_until=NOW + bindparam("lease"))


def place(connection: Connection, claim: Claim, device: str) -> None:
    """Record that the job runs elsewhere than on its worker's own device."""
    _change(connection, claim, {"device": device})


def stage(connection: Connection, claim: Claim, doing: str | None) -> None:
    _change(connection, claim, {"stage": doing})
    wakeups.send(connection, "fitd_changed", claim.job)


def progress(
    connection: Connection,
    claim: Claim,
    points: Sequence[Epoch],
    *,
    epoch: int,
    eta_seconds: float | None,
    lease_seconds: float,
    pace: Mapping[str, float | None] | None = None,
    checkpoint: blobs.Staged | None = None,
) -> None:
    """Store new history and renew the lease. A checkpoint commits with all the history up to it."""
    fields = {"epoch": epoch, "eta_seconds": eta_seconds, "pace": pace, "lease": lease_seconds}
    if checkpoint:
        fields["checkpoint_epoch"] = epoch
    _change(connection, claim, fields, _RENEW)
    if checkpoint:
        blobs.discard(connection, claim.job, "checkpoint")
        blobs.publish(connection, checkpoint, claim.job, "checkpoint")
    if points:
        history.append(connection, claim.job, points)
        wakeups.send(connection, "fitd_changed", claim.job)


def start_over(connection: Connection, claim: Claim) -> None:
    _change(connection, claim, {"epoch": 0, "checkpoint_epoch": 0})
    blobs.discard(connection, claim.job, "checkpoint")
    history.cut(connection, claim.job, after=0)


def fail(
    connection: Connection,
    claim: Claim,
    error: Notice,
    *,
    points: Sequence[Epoch] = (),
    artifacts: Artifacts = _NO_ARTIFACTS,
) -> None:
    epoch = _store_outputs(connection, queue.claimed_row(connection, claim, lock=True), points, artifacts)
    completion.end_job(connection, claim.job, "failed", {"epoch": epoch, "result": {"error": error}})


def prune(connection: Connection, claim: Claim, points: Sequence[Epoch], artifacts: Artifacts) -> None:
    """End a sweep's trial early, with its history and no model."""
    epoch = _store_outputs(connection, queue.claimed_row(connection, claim, lock=True), points, artifacts)
    completion.end_job(connection, claim.job, "cancelled", {"epoch": epoch, "result": {"stopped_by": "pruned"}})


def succeed(
    connection: Connection,
    claim: Claim,
    model: blobs.Staged,
    info: ModelInfo,
    result: Mapping[str, object],
    *,
    points: Sequence[Epoch] = (),
    artifacts: Artifacts = _NO_ARTIFACTS,
    warnings: Sequence[Notice] = (),
    promotion: Promotion | None = None,
    incumbent: str | None = None,
) -> str:
    """The model's id. `result` holds fields of a Job; `incumbent` is the model that `promotion` compared it with."""
    row = queue.claimed_row(connection, claim, lock=True)
    origin = {"created_by": row.created_by, "job": row.id, "dataset": row.dataset, "tags": row.spec.get("tags")}
    spec, data = given_weights.whole_spec(connection, row.id, row.spec), datasets.origin(connection, row.dataset)
    model_id = models.create(connection, model, info, spec=spec, data=data, **origin)
    moved = row.alias is not None and row.sweep is None and (promotion is None or promotion.moved)
    if moved:
        fail_on = row.spec.get("fail_on", ())
        moved, about_alias = aliases.promote(connection, row, "job", model_id, bool(promotion), incumbent, fail_on)
        raise_if_named(fail_on, about_alias)  # It undoes this transaction, and the worker then fails the job.
        warnings = [*warnings, *about_alias]
    result = {**result, "promotion": promotion and promotion.model_copy(update={"moved": moved})}
    if isinstance(metrics := result.get("metrics"), Metrics):
        result["metrics"] = metric_tables.set_apart(connection, row.id, metrics)
    fields = {"epoch": _store_outputs(connection, row, points, artifacts), "warnings": [*row.warnings, *warnings]}
    completion.end_job(connection, claim.job, "succeeded", {**fields, "model": model_id, "result": result})
    return model_id


def _store_outputs(connection: Connection, job: Row[Any], points: Sequence[Epoch], artifacts: Artifacts) -> int:
    """Returns the job's last epoch."""
    history.append(connection, job.id, points)
    for kind, blob in artifacts.items():
        blobs.publish(connection, blob, job.id, kind)
    return points[-1].epoch if points else int(job.epoch)


def _change(connection: Connection, claim: Claim, fields: Mapping[str, object], statement: Update = _UPDATE) -> None:
    if not connection.execute(statement, {**queue.fence(claim), **fields}).rowcount:
        raise ClaimLost
