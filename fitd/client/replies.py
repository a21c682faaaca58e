"""The replies that the client adds to: a spec's fields are attributes, and a notebook shows more than a repr."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import ConfigDict, GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

from fitd.client.scores import metric_table
from fitd.client.terminal import format_number, printable
from fitd.specs import dataset, job, model, sweep
from fitd.specs.base import Notice, Options
from fitd.specs.metrics import Metrics, shortfall

_SHOWN_ROWS = 40
_BUILT_AT_FIRST_USE = ConfigDict(defer_build=True)  # A command needs one or two of them.

if TYPE_CHECKING:  # so that editors know the attributes
    from fitd.specs.job import JobSpec as _JobFields
    from fitd.specs.sweep import SweepSpec as _SweepFields
else:
    _JobFields = _SweepFields = object


class _Spec(dict[str, Any]):
    """The document that the service gave, which can be posted again. As attributes, its fields have their types."""

    _schema: ClassVar[type[Options]]

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name not in self._schema.model_fields:
                raise AttributeError(f"a spec has no field {name!r}")
            return getattr(self._schema.model_validate(dict(self)), name)

        def __setattr__(self, name: str, _: object) -> None:
            raise AttributeError(f"change it as a key, as in spec[{name!r}] = …")

        def __dir__(self) -> list[str]:
            return [*super().__dir__(), *self._schema.model_fields]

        @classmethod
        def __get_pydantic_core_schema__(cls, _: object, handler: GetCoreSchemaHandler) -> CoreSchema:
            return core_schema.no_info_after_validator_function(cls, handler(dict[str, Any]))


class JobSpec(_Spec, _JobFields):  # type: ignore[misc]
    _schema = job.JobSpec


class SweepSpec(_Spec, _SweepFields):  # type: ignore[misc]
    _schema = sweep.SweepSpec


class Svg(str):
    """A picture's text, which a notebook draws."""

    __slots__ = ()

    def _repr_svg_(self) -> str:
        return self[self.index("<svg") :]


class Job(job.Job):
    model_config = _BUILT_AT_FIRST_USE
    spec: JobSpec

    def _repr_html_(self) -> str:
        made = f", and made {self.model}" if self.model else ""
        epochs = self.progress.epochs if self.status == "running" else None
        progress = f", in epoch {self.progress.epoch:,} of {epochs:,}" if epochs else ""
        title = f"{self.id} {_state(self.status)}{progress}{made}"
        told = [self.summary, self.error.message if self.error else None, self.note]
        return _block(title, told, self.warnings, _metrics(self.metrics))


class Model(model.Model):
    model_config = _BUILT_AT_FIRST_USE
    spec: JobSpec | None = None

    def _repr_html_(self) -> str:
        target = self.target if isinstance(self.target, str) else ", ".join(self.target)
        source = f", trained on {_ref(self.data.id, self.data.name, self.data.version)}" if self.data else ""
        title = f"{self.id}: {self.type} for {target}{source}"
        return _block(title, [self.summary, self.note], [], _metrics(self.metrics))


class Dataset(dataset.Dataset):
    model_config = _BUILT_AT_FIRST_USE

    def _repr_html_(self) -> str:
        title = f"{_ref(self.id, self.name, self.version)}: {self.rows:,} rows, {len(self.columns):,} columns"
        rows = [[one.name, one.type, one.missing, one.distinct, one.role] for one in self.columns]
        table = _table(["column", "type", "missing", "distinct", "role"], rows)
        return _block(title, [self.note, *(note.message for note in self.notes)], [], table)


class Sweep(sweep.Sweep):
    model_config = _BUILT_AT_FIRST_USE
    spec: SweepSpec

    def _repr_html_(self) -> str:
        title = f"{self.id} {_state(self.status)}: {self.trials_ended:,} of {self.trials_planned:,} trials have ended"
        paths = list(self.spec["space"])
        ranked = sorted(self.trials, key=lambda one: (one.value is None, shortfall(self.metric, one.value or 0)))
        rows = [[one.number, one.status, one.value, *map(one.params.get, paths)] for one in ranked]
        table = _table(["trial", "status", self.metric, *paths], rows)
        return _block(title, [self.error.message if self.error else None], self.warnings, table)


def _state(status: str) -> str:
    return {"queued": "is queued", "running": "is running", "cancelled": "was cancelled"}.get(status, status)


def _ref(id: str, name: str | None, version: int) -> str:
    return id if name is None else f"{name}@{version}"


def _text(value: object) -> str:
    shown = format_number(value) if isinstance(value, float) else "" if value is None else printable(value)
    # Jupyter takes what stands between two dollars in one text node for a formula.
    return escape(shown).replace("$", "<span>$</span>")


def _block(title: str, sentences: Iterable[str | None], warnings: Iterable[Notice], table: str) -> str:
    told = "".join(f"<p>{_text(sentence)}</p>" for sentence in sentences if sentence)
    items = "".join(f"<li><b>{'Note' if one.routine else 'Warning'}:</b> {_text(one.message)}</li>" for one in warnings)
    return f"<div><p><b>{_text(title)}</b></p>{told}{table}{items and f'<ul>{items}</ul>'}</div>"


def _metrics(metrics: Metrics | None) -> str:
    return "" if metrics is None else _table(*metric_table(metrics))


def _table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    head = "".join(f"<th>{_text(name)}</th>" for name in header)
    lines = ("".join(f"<td>{_text(cell)}</td>" for cell in row) for row in rows[:_SHOWN_ROWS])
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    more = f"<p>The first {_SHOWN_ROWS} of {len(rows):,}.</p>" if len(rows) > _SHOWN_ROWS else ""
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>{more}"
