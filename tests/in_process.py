"""A job's training without the service around it: the real reader, resolver and trainers."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

import orjson

from fitd.data.ingest import ingest_request
from fitd.model import archive
from fitd.planning.resolve import resolve
from fitd.planning.split_choice import choose_split
from fitd.planning.target_choice import choose_target
from fitd.planning.text import choose_text
from fitd.specs.dataset import Dataset
from fitd.specs.job import JobSpec
from fitd_workers.runner.job import train
from fitd_workers.training.data import Assignment
from tests.unwatched import Unwatched

NO_SPLIT = {"validation": 0, "test": 0}


@dataclass
class Local:
    dataset: Dataset
    table: Path

    @classmethod
    def of(cls, folder, **columns):
        """A dataset from columns given as lists or arrays."""
        cells = [values.tolist() if hasattr(values, "tolist") else values for values in columns.values()]
        body, table = Path(folder) / f"{uuid4()}.json", Path(folder) / f"{uuid4()}.table"
        body.write_bytes(
            orjson.dumps({"rows": [dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True)]})
        )
        _, profile = ingest_request(body, table)
        return cls(Dataset(id=f"ds_{uuid4().hex}", name=None, created_at=datetime.now(UTC), **dict(profile)), table)

    def resolve(self, target="y", parent=None, **spec):
        given = JobSpec.model_validate({"dataset": "any", "target": target} | spec)
        continued = parent and parent.model.spec
        given, about_text = choose_text(given, self.dataset, lambda: self.table)
        given, about_target = choose_target(given, self.dataset, lambda: self.table)
        chosen, about_split = choose_split(given, self.dataset, continued, lambda: self.table)
        resolved, warnings = resolve(chosen, self.dataset, continued)
        return resolved, warnings + about_text + about_target + about_split

    def train(self, target="y", *, parent=None, incumbent=None, checkpoint=None, monitor=None, **spec):
        resolved, warnings = self.resolve(target, parent, **spec)
        assignment = Assignment(
            resolved,
            self.dataset,
            self.table,
            parent=parent and parent.outcome.model,
            incumbent=incumbent and (incumbent.outcome.scored_model or incumbent.outcome.model),
            incumbent_scored=bool(incumbent and incumbent.outcome.scored_model),
            checkpoint=checkpoint,
            warnings=warnings,
        )
        monitor = monitor or Unwatched()
        return Result(train(assignment, monitor), assignment, monitor)


class Result:
    def __init__(self, outcome, assignment, monitor):
        self.spec = assignment.spec
        self.outcome, self.artifacts, self.history = outcome, monitor.artifacts, monitor.history
        self.model, self.metrics = archive.load(outcome.model), outcome.metrics
        self.warnings = {notice.code: notice.message for notice in [*assignment.warnings, *outcome.warnings]}

    def predict(self, *rows, **options):
        return self.model.predict_rows(list(rows), **options)

    def estimates(self):
        return {one.name: one.estimate for one in self.model.coefficients().coefficients}
