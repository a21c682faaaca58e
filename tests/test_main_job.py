"""The main job, through every library that fitd needs but torch. `make test-versions` runs it on other versions."""

import asyncio
import io
import zipfile
from functools import partial

import httpx
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fitd import Client, Regressor
from tests.service import Service, reply

RANDOM = np.random.default_rng(0)
AREA, TOWN = RANDOM.uniform(30, 130, 300).round(1), RANDOM.choice(["Köln", "Zürich", "Besançon"], 300)
FLATS = pd.DataFrame(
    {"area": AREA, "town": TOWN, "built": pd.date_range("2001-01-01", periods=300)[RANDOM.permutation(300)]}
)
FLATS["rent"] = (10 * AREA + 200 * (TOWN == "Zürich") + RANDOM.normal(0, 10, 300)).round()
ROW = {"area": 70, "town": "Zürich", "built": "2001-05-01"}


def saved(write):
    write(file := io.BytesIO())
    return file.getvalue()


FILES = {
    "flats.csv": FLATS.to_csv(index=False, sep=";", decimal=",").encode("cp1252"),
    "flats.parquet": saved(FLATS.to_parquet),
    "flats.xlsx": saved(lambda file: FLATS.to_excel(file, index=False)),
    "flats.jsonl": FLATS.to_json(orient="records", lines=True, date_format="iso").encode(),
}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("main"), "--workers", "1", "--http-processes", "2") as started:
        yield started


@pytest.fixture(scope="module")
def job(service):
    return service.train(service.upload(FILES["flats.csv"], name="flats"), "rent", alias="rents")


@pytest.mark.parametrize("name", FILES)
def test_each_format_is_uploaded_and_scored(service, job, name):
    assert [one["type"] for one in service.upload(FILES[name], name)["columns"]] == [
        "number",
        "category",
        "datetime",
        "number",
    ]
    answer = service.http.post("/v1/models/rents/predict?format=xlsx&keep=town", files={"file": (name, FILES[name])})
    table = pd.read_excel(io.BytesIO(answer.content))
    assert table.town.tolist() == TOWN.tolist()
    assert np.abs(table.prediction - FLATS.rent).mean() < 20


def test_it_predicts_exports_plots_and_counts(service, job):
    async def together():
        async with httpx.AsyncClient(base_url=service.url, trust_env=False) as http:
            return await asyncio.gather(
                *(http.post("/v1/models/rents/predict", json={"rows": [ROW]}) for _ in range(8))
            )

    assert [reply(one)["predictions"][0] for one in asyncio.run(together())] == pytest.approx([900] * 8, abs=25)
    for path in (
        "/v1/models/rents/export?format=onnx",
        f"/v1/jobs/{job['id']}/plots/loss.svg",
        "/docs",
        "/openapi.json",
    ):
        assert service.http.get(path).status_code == 200, path
    assert "fitd_http_requests_total" in service.http.get("/metrics").text
    assert (
        service.http.post("/v1/datasets", files={"file": b"a\n1\n"}, data={"options": "x" * 5_000_000}).status_code
        == 422
    )


def test_pictures_are_learned_and_exported(service):
    def pictures(file):
        with zipfile.ZipFile(file, "w") as archive:
            for at in range(40):
                picture = Image.fromarray(RANDOM.integers(0, 100, (8, 8), np.uint8) + 150 * (at % 2))
                kind = "png" if at % 3 else "avif"
                archive.writestr(f"{at % 2}/{at}.{kind}", saved(partial(picture.save, format=kind)))

    options = {"model": {"type": "mlp", "layers": [{"units": 4}]}, "hyperparameters": {"epochs": 60}}
    job = service.train(service.upload(saved(pictures), "pictures.zip"), "label", **options)
    assert job["metrics"]["train"]["accuracy"] == 1
    for format in ("keras", "safetensors", "npz"):
        assert service.http.get(f"/v1/models/{job['model']}/export", params={"format": format}).status_code == 200


def test_the_client_and_the_commands_train_and_sweep(service, job, tmp_path):
    estimator = Regressor("linear_regression", client=Client(service.url))
    assert estimator.fit(FLATS[["area", "town"]], FLATS.rent).score(FLATS[["area", "town"]], FLATS.rent) > 0.99
    (tmp_path / "sweep.yaml").write_text(
        "base: {model: {type: linear_regression}}\n"
        "space: {hyperparameters.l2: {log_uniform: [0.001, 1]}}\nmax_trials: 4\n"
    )
    done = service.run("sweep", "--dataset", "flats", "--target", "rent", "--spec", tmp_path / "sweep.yaml")
    assert done.returncode == 0, done.stderr


def test_postgres_is_migrated_and_trains(postgres, tmp_path):
    with Service(tmp_path, "--workers", "1", FITD_DATABASE_URL=postgres.new_database()) as service:
        job = service.train(service.upload(FILES["flats.csv"]), "rent", model={"type": "linear_regression"})
        assert service.predict(job, [ROW])["predictions"] == pytest.approx([900], abs=10)
