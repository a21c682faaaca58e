"""Each alias's drift, for Prometheus."""

import threading
from collections.abc import Iterator
from contextlib import suppress
from time import monotonic, time

from prometheus_client.core import GaugeMetricFamily, Metric

from fitd.errors import NotFound
from fitd.specs.watching import Drift
from fitd.store.resources import traffic
from fitd_app.tasks import TaskContext, watching

_LEAST_AGE_SECONDS = 5
_MOST_SHARE = 0.02  # of the process's time, however often it is scraped
_MOST_FEATURES = 20  # for each alias, as each is a series of its own


class DriftGauges:
    """Over the last 24 hours, for the aliases whose models had traffic."""

    def __init__(self, context: TaskContext) -> None:
        self._context, self._lock, self._expiry = context, threading.Lock(), 0.0
        self._reports: dict[str, Drift] = {}

    def refresh(self) -> None:
        with self._lock:
            if (began := monotonic()) < self._expiry:
                return
            since, reports = time() - traffic.DAY, {}
            with self._context.db.read() as connection:
                busy = traffic.busy_aliases(connection, since)
            for model_id in set(busy.values()):
                with suppress(NotFound):
                    reports[model_id] = watching.live_drift(self._context, model_id, since)
            self._reports = {alias: reports[model_id] for alias, model_id in busy.items() if model_id in reports}
            if reports:
                self._expiry = began + max(_LEAST_AGE_SECONDS, (monotonic() - began) / _MOST_SHARE)

    def collect(self) -> Iterator[Metric]:
        rows = GaugeMetricFamily("fitd_drift_rows", "Rows that its model predicted in 24 hours.", labels=["alias"])
        features = GaugeMetricFamily("fitd_drifted_features", "Features that drifted in them.", labels=["alias"])
        answers = GaugeMetricFamily("fitd_drifted_prediction", "1 if its answers drifted.", labels=["alias"])
        distances = GaugeMetricFamily("fitd_drift_distance", "Of a feature that drifted.", labels=["alias", "feature"])
        for alias, report in self._reports.items():
            drifted = [one for one in report.features if one.drifted]
            rows.add_metric([alias], report.rows)
            features.add_metric([alias], len(drifted))
            answers.add_metric([alias], report.prediction.drifted)
            for one in drifted[:_MOST_FEATURES]:
                distances.add_metric([alias, one.name], one.distance or 0)
        yield from (rows, features, answers, distances)
