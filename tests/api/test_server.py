import asyncio
import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest

from fitd.errors import InvalidInput, NotFound, Unavailable
from fitd.runtime.settings import Settings
from fitd_app.http.lookups import CachedLookup, wait_for_cache_expiry
from fitd_app.tasks.pool import Pool
from tests.api import tasks
from tests.api.samples import LINEAR, ROW, houses
from tests.service import FITD, Service, environment, eventually, is_running, reply

HEAVY = {"numba", "torch", "ray", "polars", "pyarrow", "sklearn", "matplotlib", "pandas"}


def imported_by(code):
    printed = subprocess.check_output([sys.executable, "-c", f"import sys; {code}; print(*sys.modules)"], text=True)
    return set(printed.split())


def test_help_and_the_http_process_import_little():
    helped = imported_by("from fitd.cli import main; main(['--help'], standalone_mode=False)")
    assert "serve" in helped
    assert not helped & (HEAVY | {"numpy", "fastapi", "sqlalchemy", "pydantic"})
    assert not imported_by("import fitd_app.application") & HEAVY


def test_a_start_that_cannot_work_says_why_in_one_line(fitd, tmp_path):
    (tmp_path / "file").touch()
    for port, variables, named in [
        (fitd.port, {}, f"Port {fitd.port} on 127.0.0.1 is already in use"),
        (0, {"FITD_LEASE_SECONDS": "soon"}, "FITD_LEASE_SECONDS"),
        (0, {"FITD_DATA_DIR": str(tmp_path / "file/data")}, "file/data"),
    ]:
        env = environment(FITD_DATA_DIR=str(tmp_path)) | variables
        done = subprocess.run([FITD, "serve", "--port", str(port)], env=env, capture_output=True, text=True, timeout=60)
        assert (done.returncode, len(done.stderr.splitlines())) == (1, 1), done.stderr
        assert named in done.stderr


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_waits_and_streams_and_leaves_nothing(tmp_path, how):
    with Service(tmp_path, "--workers", "0") as service, ThreadPoolExecutor() as threads:
        path = f"/v1/jobs/{service.submit(service.upload(houses()), 'price', **LINEAR)['id']}"
        processes = service.processes()
        wait, stream = (threads.submit(service.http.get, path + rest) for rest in ("?wait=100", "/events"))
        eventually(lambda: len(processes[0].net_connections()) == 3)
        reply(service.http.get(path))  # By now both have been taken up.
        service.process.send_signal(how)
        assert reply(wait.result())["status"] == "queued"
        assert "event: status" in stream.result().text
        assert service.process.wait(20) == 0
        eventually(lambda: not any(map(is_running, processes)))
    assert not list(service.data_dir.glob("scratch/*"))
    assert not re.search("Traceback|ERROR|Warning", service.log.read_text())


def test_several_processes_serve_one_alias_count_together_and_die_with_the_server(tmp_path):
    with Service(tmp_path, "--workers", "1", "--http-processes", "2") as service:
        dataset = service.upload(houses())
        models = [service.train(dataset, "price", seed=seed, **LINEAR)["model"] for seed in range(2)]
        processes = service.processes()
        eventually(lambda: len(list(service.data_dir.glob("scratch/*.lock"))) == 3)  # the server's, and one for each
        with httpx.Client(base_url=service.url, headers={"Connection": "close"}, trust_env=False) as unpinned:

            def answering_model(_):
                return reply(unpinned.post("/v1/models/live/predict", json={"rows": [ROW]}))["model"]

            with ThreadPoolExecutor(4) as threads:
                for model in models * 3:
                    reply(service.http.put("/v1/aliases/live", json={"model": model}))
                    assert set(threads.map(answering_model, range(10))) == {model}
        counted = 'fitd_http_requests_total{method="POST",route="/v1/models/{ref}/predict",status="200"} 60.0'
        eventually(lambda: counted in service.http.get("/metrics").text)
        assert 'fitd_jobs{status="succeeded"} 2.0' in service.http.get("/metrics").text

        service.process.kill()
        try:
            eventually(lambda: not any(map(is_running, processes)))
        finally:
            for process in filter(is_running, processes):
                process.kill()
        service.options = ("--workers", "0")
        reply(service.start().http.get("/ready"))
        assert len(list(service.data_dir.glob("scratch/*.lock"))) == 1


def test_a_death_in_the_pool_fails_its_own_task_alone(tmp_path):
    with closing(Pool(Settings(data_dir=tmp_path, database_url=None))) as pool:
        survivor = pool.submit(tasks.pid_once_exists, tmp_path / "go")
        with pytest.raises(Unavailable, match="killed"):
            pool.submit(tasks.die).result()
        with pytest.raises(InvalidInput, match="may be damaged"):
            pool.submit(tasks.abort).result()
        (tmp_path / "go").touch()
        assert survivor.result() != os.getpid()
        with pytest.raises(NotFound) as refusal:
            pool.submit(tasks.refuse).result()
        assert (refusal.value.detail, refusal.value.code, refusal.value.loc) == ("No.", "own_code", ("field",))


def test_a_lookup_is_shared_until_it_settles_and_a_refusal_is_not_kept():
    stored, asked = {}, []

    def query(key):
        asked.append(key)
        return stored[key]

    async def scenario():
        lookup = CachedLookup(query)
        with pytest.raises(KeyError):
            await lookup("live")
        stored["live"] = "old"
        assert await asyncio.gather(*(lookup("live") for _ in range(20))) == ["old"] * 20
        assert len(asked) < 10
        stored["live"] = "new"
        await wait_for_cache_expiry()
        assert await lookup("live") == "new"

    asyncio.run(scenario())
