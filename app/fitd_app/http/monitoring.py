"""Prometheus metrics."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from fitd.specs.job import Status

BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)  # seconds

_own = CollectorRegistry()
_requests = Counter("fitd_http_requests", "Requests answered.", ["method", "route", "status"], registry=_own)
_seconds = Histogram(
    "fitd_http_request_seconds", "Time to answer.", ["method", "route"], registry=_own, buckets=BUCKETS
)

_by_alias = Counter("fitd_alias_requests", "Requests for predictions.", ["alias", "status"], registry=_own)


@cache
def _of_alias(alias: str, status: int) -> Counter:
    return _by_alias.labels(alias, status)


@cache
def _series(method: str, route: str, status: int) -> tuple[Counter, Histogram]:
    return _requests.labels(method, route, status), _seconds.labels(method, route)


def count_request(method: str, route: str, status: int, seconds: float, alias: str | None) -> None:
    requests, durations = _series(method, route, status)
    requests.inc()
    durations.observe(seconds)
    if alias:
        _of_alias(alias, status).inc()


@dataclass(eq=False)
class _Queue:
    jobs: Mapping[Status, int]
    workers: int

    def collect(self) -> Iterator[Metric]:
        by_status = GaugeMetricFamily("fitd_jobs", "Jobs in the database.", labels=["status"])
        for status, count in self.jobs.items():
            by_status.add_metric([status], count)
        yield by_status
        yield GaugeMetricFamily("fitd_workers", "Live workers.", self.workers)


def exposition(jobs: Mapping[Status, int], workers: int, drift: Collector) -> bytes:
    registry = CollectorRegistry()
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    else:
        registry.register(_own)
    registry.register(_Queue(jobs, workers))
    registry.register(drift)
    return generate_latest(registry)
