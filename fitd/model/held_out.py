"""A job's held-out rows with the answers that its metrics came from. The model that it serves may be a later fit."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from safetensors import numpy

from fitd.encoding.target import Target
from fitd.errors import InvalidInput
from fitd.model.evaluation import Answered, answer_rows, labelled_for
from fitd.model.trained import TrainedModel
from fitd.sampling.rows import FeatureReader, Labelled, usable_rows
from fitd.sampling.splits import Holdout
from fitd.specs.base import Label, Schema
from fitd.specs.dataset import ColumnSchema, Profile
from fitd.specs.review import HeldOutPart
from fitd.specs.split import Part

MOST_VALUES = 2**22  # rows × outputs in one part. Of more, a random sample is kept.
PARTS: tuple[HeldOutPart, ...] = ("validation", "test")
_OPTIONAL = ("weight", "sample_weight", "exposure")


class _Header(Schema):
    target: Target
    schemas: list[ColumnSchema]
    levels: list[Label]
    totals: dict[HeldOutPart, int]


@dataclass(frozen=True)
class HeldOut:
    parts: dict[HeldOutPart, Answered]  # those that have rows; the last is the one to report
    totals: dict[HeldOutPart, int]  # before sampling
    schemas: list[ColumnSchema]  # of the targets

    @classmethod
    def of(cls, parts: Mapping[Part, Answered], schemas: list[ColumnSchema]) -> Self:
        def sampled(rows: Answered) -> Answered:
            if rows.answers.size <= MOST_VALUES:
                return rows
            most = MOST_VALUES // rows.answers.shape[1]
            return rows[np.sort(np.random.default_rng(0).choice(len(rows), most, replace=False))]

        totals = {name: len(parts[name]) for name in PARTS if name in parts}
        return cls({name: sampled(parts[name]) for name in totals}, totals, schemas)

    def part(self, name: HeldOutPart | None) -> tuple[HeldOutPart, Answered]:
        *_, last = self.parts
        if name is not None and name not in self.parts:
            raise InvalidInput(f"The job has no {name} rows, only {last} rows.", loc=["part"])
        return name or last, self.parts[name or last]

    def dump(self) -> bytes:
        first = next(iter(self.parts.values()))
        header = _Header(target=first.target, schemas=self.schemas, levels=first.labelled.levels, totals=self.totals)
        tensors = {"header": np.frombuffer(header.model_dump_json().encode(), np.uint8)}
        for name, rows in self.parts.items():
            own = {field: getattr(rows.labelled, field) for field in ("positions", "actual", *_OPTIONAL)}
            own |= {"answers": rows.answers, "groups": rows.groups}
            tensors |= {f"{name}.{field}": np.ascontiguousarray(one) for field, one in own.items() if one is not None}
        return numpy.save(tensors)

    @classmethod
    def load(cls, content: bytes) -> Self:
        tensors = numpy.load(content)
        header = _Header.model_validate_json(tensors["header"].tobytes())

        def part(name: HeldOutPart) -> Answered:
            optional = (tensors.get(f"{name}.{field}") for field in _OPTIONAL)
            labelled = Labelled(tensors[f"{name}.positions"], tensors[f"{name}.actual"], header.levels, *optional)
            return Answered(header.target, labelled, tensors[f"{name}.answers"], tensors.get(f"{name}.groups"))

        return cls({name: part(name) for name in header.totals}, header.totals, header.schemas)


def recomputed(model: TrainedModel, dataset: Profile, table: Path) -> HeldOut | None:
    """For a job that kept none, from its model and dataset. None unless they give the job's own scores again."""
    reader = FeatureReader(table, dataset, model.description.features)
    labelled, _ = usable_rows(labelled_for(model, reader), reader, model.spec)
    holdout, parts = Holdout(model.spec, reader, labelled), dict[Part, Answered]()
    for name in PARTS:
        if reported := getattr(model.description.metrics, name, None):
            rows = getattr(holdout.parts, name)
            if len(rows) != reported.rows:
                return None
            found = answer_rows(model, dataset, table, labelled.positions[rows])
            parts[name] = Answered(found.target, found.labelled, found.answers, holdout.groups(rows))
            scores, metric = found.scores(model.spec.hyperparameters), "log_loss" if labelled.levels else "rmse"
            if not math.isclose(getattr(scores, metric) or 0, getattr(reported, metric) or 0, rel_tol=1e-5):
                return None
    return HeldOut.of(parts, model.description.targets) if parts else None
