"""The fault run: `python -m tests.faults`. Clients post jobs while workers, servers and Postgres are killed and paused.

The clients have three tokens and turns are short, so jobs also keep giving way to each other.
Afterwards no job may be lost, stuck or finished twice, and each must equal an unbroken run, point for point.
"""

import argparse
import random
import signal
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import psutil

from tests.postgres import Postgres
from tests.service import UNFINISHED, Service, eventually, reply
from tests.workers import samples

LEASE_SECONDS = 2
SEEDS = 3
TOKENS = 3  # more than there are workers, so that one of them always has none
ADMIN = "the-fault-runs-admin"
STUCK_SECONDS = 180  # without any job ending


def bearer(secret):
    return {"Authorization": f"Bearer {secret}"}


class FaultRun:
    def __init__(self, servers, postgres, jobs, clients, faults, seed):
        self.servers, self.postgres, self.random = servers, postgres, random.Random(seed)
        self.jobs, self.clients, self.faults = jobs, clients, faults
        self.ended = {}  # each job's number, and what its client first saw of its end
        self.dealt = Counter()
        self.over = threading.Event()
        self.pauses = []

    def run(self, job_seconds):
        first = self.servers[0]
        for server in self.servers:
            server.http.headers.update(bearer(ADMIN))
        made = [reply(first.http.post("/v1/tokens", json={"role": "train"}), 201) for _ in range(TOKENS)]
        self.tokens = [bearer(token["secret"]) for token in made]
        self.dataset = first.upload(samples.table())
        self.epochs = samples.epochs_lasting(first, self.dataset, job_seconds)
        unbroken = [first.train(self.dataset, "y", **samples.spec(self.epochs, seed)) for seed in range(SEEDS)]
        self.http = httpx.Client(timeout=5, trust_env=False, headers=bearer(ADMIN))
        with self.http, ThreadPoolExecutor(self.clients) as pool:
            try:
                self.futures = [pool.submit(self.post_and_wait, number) for number in range(self.jobs)]
                self.deal_faults()
                self.wait_until_ended(self.jobs)
            finally:
                self.over.set()
                for pause in self.pauses:
                    pause.join()
        return self.check([samples.result(first, job) for job in unbroken])

    def post_and_wait(self, number):
        # Jobs and faults keep pace with each other, so that every fault meets work in progress.
        while number >= self.clients + (self.dealt.total() + 1) * self.jobs / (self.faults + 1):
            if self.over.wait(0.1):
                return
        spec = {"dataset": self.dataset["id"], "target": "y", "tags": {"number": str(number)}}
        spec |= samples.spec(self.epochs, number % SEEDS)
        headers = {"Idempotency-Key": str(number), **self.tokens[number % TOKENS]}
        job = self.insist("POST", "/v1/jobs", json=spec, headers=headers)
        while job["status"] in UNFINISHED:
            job = self.insist("GET", f"/v1/jobs/{job['id']}?wait=3")
        self.ended[number] = job

    def insist(self, method, path, **options):
        while not self.over.is_set():
            server = random.choice(self.servers)
            with suppress(httpx.TransportError):
                if server.process.poll() is None:
                    response = self.http.request(method, server.url + path, **options)
                    if response.status_code != 503:
                        assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
                        return response.json()
            time.sleep(0.2)
        raise AssertionError("The run is over.")

    def wait_until_ended(self, count):
        def progressed(before):
            for future in self.futures:
                if future.done():
                    future.result()
            return len(self.ended) > before

        while (before := len(self.ended)) < count:
            eventually(lambda: progressed(before), STUCK_SECONDS)

    def deal_faults(self):
        kinds = [self.kill_worker, self.pause_worker, self.kill_server, self.pause_server, self.restart_server]
        kinds += [self.kill_worker, self.pause_worker] + [self.restart_postgres] * bool(self.postgres)
        deck = []
        for index in range(self.faults):
            self.wait_until_ended(index * self.jobs // (self.faults + 1))
            time.sleep(self.random.uniform(0, 0.3))
            deck = deck or self.random.sample(kinds, len(kinds))
            fault = deck.pop()
            fault()
            self.dealt[fault.__name__] += 1

    def some_worker(self):
        """One of our servers' children, and if possible one that is running a job."""

        def candidates():
            ours = {process.pid: process for server in self.servers for process in server.processes()}
            listed = [one for one in self.insist("GET", "/v1/workers")["items"] if one["pid"] in ours]
            return [ours[one["pid"]] for one in [one for one in listed if one["job"]] or listed]

        return self.random.choice(eventually(candidates, STUCK_SECONDS))

    def pause(self, process):
        def resume():
            with suppress(psutil.NoSuchProcess):
                process.resume()

        with suppress(psutil.NoSuchProcess):
            process.suspend()
        self.pauses.append(threading.Timer(self.random.uniform(0.2, 2.5) * LEASE_SECONDS, resume))
        self.pauses[-1].start()

    def kill_worker(self):
        with suppress(psutil.NoSuchProcess):
            self.some_worker().kill()

    def pause_worker(self):
        self.pause(self.some_worker())

    def kill_server(self):
        server = self.random.choice(self.servers)
        server.stop(signal.SIGKILL)
        server.start()

    def restart_server(self):
        server = self.random.choice(self.servers)
        server.stop()
        server.start()

    def pause_server(self):
        server, *family = self.random.choice(self.servers).processes()
        for process in [server, *family] if self.random.random() < 0.5 else [server]:
            self.pause(process)

    def restart_postgres(self):
        self.postgres.stop(self.random.choice(["fast", "immediate"]))
        time.sleep(self.random.uniform(0, 1.5) * LEASE_SECONDS)
        self.postgres.start()

    def listed(self, noun):
        items, query = [], {"tag": "number", "limit": 100}
        while query.get("cursor", "") is not None:
            page = self.servers[0].get(f"/v1/{noun}", **query)
            items, query = items + page["items"], query | {"cursor": page["next"]}
        return items

    def check(self, unbroken):
        stored = self.listed("jobs")
        assert sorted(int(job["spec"]["tags"]["number"]) for job in stored) == list(range(self.jobs)), "lost or doubled"
        for job in stored:
            number = int(job["spec"]["tags"]["number"])
            assert job == self.ended[number], f"{job['id']} changed after it had ended"
            if job["status"] == "succeeded":
                assert samples.result(self.servers[0], job) == unbroken[number % SEEDS], f"{job['id']} differs"
            else:  # Three faults can hit one job, which then fails as it should.
                assert (job["error"]["code"], job["attempt"] >= 3) == ("worker_crashed", True), job
        made = sorted((model["job"], model["id"]) for model in self.listed("models"))
        assert made == sorted((job["id"], job["model"]) for job in stored if job["model"]), "finished twice"
        assert [point[0] for point in unbroken[0][0]] == list(range(1, self.epochs + 1))
        for server in self.servers:
            assert "Traceback" not in server.log.read_text(), f"see {server.log}"
        logs = "".join(server.log.read_text() for server in self.servers)
        assert "starts over" not in logs, "a checkpoint could not be read"
        return {
            "jobs": dict(Counter(job["status"] for job in stored)),
            "attempts": dict(sorted(Counter(job["attempt"] for job in stored).items())),
            "faults": dict(self.dealt),
            "gave way": logs.count("gives way to"),
            "lost a worker": logs.count("lost its worker"),
        }


def fault_run(folder, postgres, *, jobs, clients, faults, workers=1, job_seconds=0.12, seed=0):
    """Two servers with `workers` each, on `postgres` or else on SQLite. Returns what was done, if all is well."""
    variables = {
        "FITD_DATA_DIR": str(folder / "data"),
        "FITD_LEASE_SECONDS": str(LEASE_SECONDS),
        "FITD_CHECKPOINT_SECONDS": "0.05",
        "FITD_TURN_SECONDS": str(job_seconds / 2),
        "FITD_ADMIN_TOKEN": ADMIN,
    } | ({"FITD_DATABASE_URL": postgres.new_database()} if postgres else {})
    with ExitStack() as stack:
        servers = [stack.enter_context(Service(folder / name, "--workers", str(workers), **variables)) for name in "ab"]
        return FaultRun(servers, postgres, jobs, clients, faults, seed).run(job_seconds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"jobs": 500, "clients": 16, "faults": 100, "workers": 1, "seed": 0}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--sqlite", action="store_true", help="in place of a private Postgres")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the logs")
    options, began = vars(parser.parse_args()), time.monotonic()
    with ExitStack() as stack:
        folder = options.pop("keep") or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        postgres = None if options.pop("sqlite") else stack.enter_context(Postgres())
        print(fault_run(folder.absolute(), postgres, **options), f"in {time.monotonic() - began:.0f} s")
