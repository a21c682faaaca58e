"""A real `fitd serve` with real workers, and a client for it."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

FITD = str(Path(sys.executable).with_name("fitd"))
NO_SPLIT = {"validation": 0, "test": 0}
UNFINISHED = ("queued", "running")


def _not_json(constant):
    raise AssertionError(f"The reply holds {constant}, which is not JSON.")


def reply(response, status=200):
    """The strict JSON of a response that must have this status."""
    assert response.status_code == status, f"{response.status_code}: {response.text[:1000]}"
    return json.loads(response.content, parse_constant=_not_json)


def problem(response, status=422):
    """The sentence of a response that must be a well-formed problem."""
    document = reply(response, status)
    assert response.headers["content-type"] == "application/problem+json"
    assert document.keys() == {"title", "status", "code", "detail", "errors"}
    assert document["status"] == status
    return document["detail"]


def eventually(probe, seconds=30):
    """The first truthy result of `probe`."""
    give_up = time.monotonic() + seconds
    while not (result := probe()):
        assert time.monotonic() < give_up, f"Still {result!r} after {seconds} s."
        time.sleep(0.02)
    return result


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def environment(**variables):
    """This process's variables without the developer's own fitd settings but for the encoders, plus the given ones."""
    return {name: value for name, value in os.environ.items() if not re.match("FITD_(?!.*_ENCODER)", name)} | variables


class Service:
    """Use it in `with`. It keeps its port and data across `stop` and `start`."""

    def __init__(self, folder, *options, program=(FITD,), **variables):
        self.folder, self.options, self.program = Path(folder), options, program
        self.folder.mkdir(parents=True, exist_ok=True)
        self.data_dir = self.folder / "data"
        self.env = environment(FITD_DATA_DIR=str(self.data_dir)) | variables
        self.log = self.folder / "serve.log"
        self.port = 0
        self.http = httpx.Client(timeout=120, trust_env=False)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
        self.http.close()

    def start(self):
        with self.log.open("ab") as log:
            earlier = log.tell()
            command = [*self.program, "serve", "--port", str(self.port), *self.options]
            self.process = subprocess.Popen(command, cwd=self.folder, env=self.env, stdout=log, stderr=log)

        def announced():
            printed = self.log.read_bytes()[earlier:].decode(errors="replace")
            assert self.process.poll() is None, printed
            return re.search(r"fitd is ready at http://\S+:(\d+)", printed)

        try:
            self.port = int(eventually(announced, 120)[1])
        except BaseException:
            self.stop(signal.SIGKILL)
            raise
        self.url = self.env["FITD_URL"] = f"http://127.0.0.1:{self.port}"
        self.http.base_url = self.url
        return self

    def processes(self):
        """The server, then all that it started."""
        server = psutil.Process(self.process.pid)
        return [server, *server.children(recursive=True)]

    def stop(self, how=signal.SIGTERM):
        """Send the server `how`, then kill whatever is left: with SIGKILL, everything dies at once."""
        if self.process.poll() is not None:
            return
        processes = self.processes()
        self.process.send_signal(how)
        if how != signal.SIGKILL:
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(20)
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()

    def run(self, *arguments, **options):
        """Run a `fitd` command with this service's settings."""
        command = [*self.program, *map(str, arguments)]
        return subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=300, **options)

    def get(self, path, **query):
        return reply(self.http.get(path, params=query))

    def post_file(self, content, filename="data.csv", name=None, **options):
        fields = {"name": name, "options": json.dumps(options) if options else None}
        form = {field: value for field, value in fields.items() if value is not None}
        return self.http.post("/v1/datasets", files={"file": (filename, content)}, data=form)

    def upload(self, content, filename="data.csv", name=None, **options):
        """A dataset from a list of rows, or from a file's text or bytes."""
        if isinstance(content, list):
            return reply(self.http.post("/v1/datasets", json={"name": name, "rows": content}), 201)
        return reply(self.post_file(content, filename, name, **options), 201)

    def post_job(self, dataset, target, **spec):
        return self.http.post("/v1/jobs", json={"dataset": dataset["id"], "target": target} | spec)

    def submit(self, dataset, target, **spec):
        return reply(self.post_job(dataset, target, **spec), 202)

    def wait(self, job, seconds=300):
        job = self.get(f"/v1/jobs/{job['id']}", wait=min(seconds, 100))
        if job["status"] in UNFINISHED:
            assert seconds > 100, f"The job is still {job['status']}."
            return self.wait(job, seconds - 100)
        return job

    def train(self, dataset, target, **spec):
        job = self.wait(self.submit(dataset, target, **spec))
        assert job["status"] == "succeeded", job["error"]
        return job

    def history(self, job):
        return self.get(f"/v1/jobs/{job['id']}/history")["epochs"]

    def weights(self, job):
        return self.get(f"/v1/models/{job['model']}/weights")

    def post_rows(self, job, rows, **query):
        return self.http.post(f"/v1/models/{job['model']}/predict", json={"rows": rows}, params=query)

    def predict(self, job, rows, **query):
        return reply(self.post_rows(job, rows, **query))
