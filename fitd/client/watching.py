"""The methods of `fitd.Client` that watch a model in use."""

from datetime import date, datetime, time
from typing import Any

from fitd.client import replies, uploading
from fitd.client.connection import Connection, new_key, path
from fitd.client.files import file_form, option_fields
from fitd.client.resources import ModelRef, model_ref, ref_of
from fitd.specs.alias import Alias
from fitd.specs.watching import AddedOutcomes, Drift, Performance, PeriodLength, RequestLog

Moment = date | str | None
"""A date or a `datetime` without a zone is in this machine's time. Text is RFC 3339, and without a zone it is UTC."""


class Watching:
    _connection: Connection

    def drift(self, model: ModelRef, dataset: Any = None, *, since: Moment = None, **options: Any) -> Drift:
        """How a dataset, or else the live traffic of the last 7 days, differs from what the model was trained on.

        In place of a dataset it takes what `upload` takes, with `options` for reading, and does not keep it.
        """
        with uploading.scored_data(self._connection, ref := model_ref(model), dataset, options) as scored:
            reply = self._connection.get(path("models", ref, "drift"), dataset=scored, since=_as_text(since))
        return Drift.model_validate(reply)

    def start_log(
        self, alias: str | Alias, key: str, *, days: float | None = None, max_mb: int | None = None
    ) -> RequestLog:
        """Keep the requests to an alias, by default for 30 days. `key` is the column that outcomes will name."""
        settings = {name: one for name, one in {"key": key, "days": days, "max_mb": max_mb}.items() if one is not None}
        return RequestLog.model_validate_json(self._connection.send("PUT", _route(alias, "log"), settings).content)

    def log(self, alias: str | Alias) -> RequestLog:
        """What an alias's log keeps, and how much it holds."""
        return RequestLog.model_validate(self._connection.get(_route(alias, "log")))

    def erase_log(self, alias: str | Alias) -> None:
        """Stop an alias's log, and erase its requests and outcomes."""
        self._connection.send("DELETE", _route(alias, "log"))

    def add_outcomes(self, alias: str | Alias, data: Any, **options: Any) -> AddedOutcomes:
        """Say what really happened. `data` is what `upload` takes, with the log's key and the model's target."""
        fields = option_fields(options)
        if uploading.is_file(data):
            sending = file_form(data, fields)
        else:
            from fitd.client import tables

            sending = tables.table_form(tables.convert(tables.named_columns(data)), fields)
        with sending as form:
            reply = self._connection.send("POST", _route(alias, "outcomes"), form, key=new_key())
        return AddedOutcomes.model_validate_json(reply.content)

    def performance(self, alias: str | Alias, *, since: Moment = None, period: PeriodLength = "day") -> Performance:
        """The scores of the logged answers that have an outcome, beside those that training promised."""
        reply = self._connection.get(_route(alias, "performance"), since=_as_text(since), period=period)
        return Performance.model_validate(reply)

    def dataset_from_log(
        self, alias: str | Alias, *, name: str | None = None, replace: bool = False, since: Moment = None
    ) -> replies.Dataset:
        """Make a dataset of the logged requests that have an outcome."""
        route, body = _route(alias, "log", "dataset"), {"name": name, "since": _as_text(since)}
        reply = self._connection.send("POST", route, body, query={"replace": replace}, key=new_key())
        return replies.Dataset.model_validate_json(reply.content)


def _route(alias: str | Alias, *parts: str) -> str:
    return path("aliases", ref_of(alias), *parts)


def _as_text(moment: Moment) -> str | None:
    if not isinstance(moment, date):
        return moment
    given = moment if isinstance(moment, datetime) else datetime.combine(moment, time())
    return datetime.fromtimestamp(given.timestamp()).astimezone().isoformat()
