"""Load on a loopback server: as much as it takes, by wrk, or at a steady rate."""

import os
import subprocess
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from http.client import HTTPConnection
from pathlib import Path
from threading import Event
from typing import NamedTuple

import httpx

from benchmarks.run import scratch

CONNECTIONS = 16
_CORES = sorted(os.sched_getaffinity(0))
ON_SERVER_CORE = ("taskset", "--cpu-list", str(_CORES[0]))
_ON_CLIENT_CORE = ("taskset", "--cpu-list", str(_CORES[-1]))


@dataclass(frozen=True)
class Post:
    port: int
    path: str
    body: bytes
    headers: Mapping[str, str] = field(default_factory=dict)

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}{self.path}"

    @property
    def all_headers(self) -> dict[str, str]:
        return {"Content-Type": "application/json", **self.headers}

    def send(self) -> httpx.Response:
        response = httpx.post(self.url, content=self.body, headers=self.all_headers, timeout=120, trust_env=False)
        return response.raise_for_status()


class Throughput(NamedTuple):
    rate: float  # requests a second
    p99: float  # milliseconds


def flood(post: Post, seconds: int) -> Throughput:
    with scratch() as folder:
        (folder / "body").write_bytes(post.body)
        headers = [f"--header={name}: {value}" for name, value in post.all_headers.items()]
        options = ["--threads=1", f"--connections={CONNECTIONS}", f"--duration={seconds}s", "--timeout=60s", *headers]
        script = f"--script={Path(__file__).with_suffix('.lua')}"
        command = [*_ON_CLIENT_CORE, "wrk", *options, script, post.url, "--", folder / "body"]
        printed = subprocess.run(command, check=True, capture_output=True, text=True, timeout=seconds + 60).stdout
    requests, microseconds, p99, failed = map(float, printed.splitlines()[-1].split())
    assert not failed, printed
    post.send()  # It queues behind the requests that wrk left, so the next in turn finds the core free.
    return Throughput(requests / microseconds * 1e6, p99 / 1000)


@contextmanager
def steadily(post: Post, rate: float) -> Iterator[list[float]]:
    """Send `rate` requests a second during the `with`, into a list of their milliseconds.

    Each is timed from when it was due, so a stall counts against every request that it held back.
    """
    latencies, stop, began = [], Event(), time.perf_counter() + 0.05

    def send(first: int) -> None:
        due = began + first / rate
        with closing(HTTPConnection("127.0.0.1", post.port, timeout=120)) as connection:
            while not stop.wait(due - time.perf_counter()):
                connection.request("POST", post.path, post.body, post.all_headers)
                response = connection.getresponse()
                answer = response.read()
                latencies.append(1000 * (time.perf_counter() - due))
                assert response.status == 200, answer
                due += CONNECTIONS / rate

    with ThreadPoolExecutor(CONNECTIONS) as threads:
        senders = [threads.submit(send, first) for first in range(CONNECTIONS)]
        try:
            yield latencies
        finally:
            stop.set()
        for sender in senders:
            sender.result()
