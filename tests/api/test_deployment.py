"""The wheel and the Docker files, as far as they can be run without a Docker engine."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import yaml

from tests.api.samples import ROW, houses, network, price
from tests.service import FITD, Service, environment, problem

ROOT = Path(__file__).parents[2]
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
PACKAGES = {"fitd": ".", "fitd_app": "app", "fitd_workers": "workers", "fitd_migrations": "migrations"}


def with_defaults(text):
    return re.sub(r"\$\{\w+:-([^}]*)\}", r"\1", text)


def assert_runs_the_main_job(service):
    job = service.train(service.upload(houses()), "price", **network(epochs=30, learning_rate=0.02))
    assert len(service.history(job)) == 30
    assert service.predict(job, [ROW])["predictions"] == pytest.approx([price(**ROW)], rel=0.1)


def test_a_wheel_of_the_docker_context_holds_everything_and_runs_from_another_folder(tmp_path):
    context, site = tmp_path / "context", tmp_path / "site"
    context.mkdir()
    for name in re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, context / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, context)
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, context], check=True
    )
    (wheel,) = tmp_path.glob("*.whl")
    sources = {
        str(path.relative_to(context / parent))
        for package, parent in PACKAGES.items()
        for path in (context / parent / package).rglob("*")
        if path.is_file()
    }
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == sources

    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", site, wheel], check=True
    )
    with Service(
        tmp_path / "elsewhere", "--workers", "1", program=[site / "bin/fitd"], PYTHONPATH=str(site)
    ) as service:
        where = f"import {', '.join(PACKAGES)}; print({', '.join(f'{name}.__file__' for name in PACKAGES)})"
        files = subprocess.check_output([sys.executable, "-c", where], cwd=service.folder, env=service.env, text=True)
        assert all(file.startswith(str(site)) for file in files.split())
        assert_runs_the_main_job(service)


def test_compose_publishes_only_the_api_on_loopback_and_asks_for_no_gpu():
    published = {
        name: [with_defaults(port) for port in one["ports"]] for name, one in SERVICES.items() if "ports" in one
    }
    assert published == {"api": ["127.0.0.1:8000:8000"]}
    assert not any("deploy" in service for service in SERVICES.values())


def test_compose_names_every_volume_that_the_image_declares():
    (folder,) = re.findall(r"^VOLUME (.+)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)
    assert SERVICES["api"]["volumes"] == SERVICES["worker"]["volumes"] == [f"cache:{folder}"]
    assert "cache" in yaml.safe_load((ROOT / "docker-compose.yml").read_text())["volumes"]


def test_the_compose_files_own_commands_and_variables_run_the_main_job(tmp_path, postgres):
    database = {name: with_defaults(value) for name, value in SERVICES["postgres"]["environment"].items()}
    container_url = "postgresql://{POSTGRES_USER}:{POSTGRES_PASSWORD}@postgres:5432/{POSTGRES_USER}".format(**database)
    local_url = postgres.new_database()

    def variables(name):
        own = {name: with_defaults(value) for name, value in SERVICES[name]["environment"].items()}
        assert own["FITD_DATABASE_URL"] == container_url
        return own | {"FITD_DATABASE_URL": local_url, "PATH": f"{Path(FITD).parent}:{os.environ['PATH']}"}

    # Only the addresses change. The harness's own arguments become the shell's, which ignores them.
    command = [part.replace("0.0.0.0 --port 8000", "127.0.0.1 --port 0") for part in SERVICES["api"]["command"]]
    assert command != SERVICES["api"]["command"]
    worker_env = environment(FITD_DATA_DIR=str(tmp_path / "worker"), **variables("worker"))
    with subprocess.Popen(SERVICES["worker"]["command"], env=worker_env, cwd=tmp_path) as worker:
        try:
            with Service(tmp_path / "api", program=command, **variables("api")) as api:
                make_token = re.search(r"docker compose exec api (.+)", api.log.read_text())[1]
                secret = subprocess.check_output(shlex.split(make_token), env=api.env, text=True).strip()
                problem(api.http.get("/v1/jobs"), 401)
                api.http.headers["Authorization"] = f"Bearer {secret}"
                assert_runs_the_main_job(api)

                check = json.loads(re.search(r"HEALTHCHECK.*\n\s*CMD (.+)", (ROOT / "Dockerfile").read_text())[1])
                check = [part.replace("8000", str(api.port)) for part in check]
                assert subprocess.run(check, env=api.env).returncode == 0
        finally:
            worker.terminate()
    assert worker.returncode == 0
