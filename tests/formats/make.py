"""`python -m tests.formats.make N` keeps what this release stores as the fixtures of format version N.

Run it once, when a release changes a stored format. Never make an existing version again: users hold those bytes.
"""

import gzip
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from tests.postgres import Postgres, programs
from tests.service import Service, reply

SMALL = {"type": "mlp", "layers": [{"units": 4}], "ensemble": 2, "blend": True}
ROWS = [
    {"sold": "2024-05-17", "zip": "00501", "area": "70,5", "lift": True},
    {"sold": "24.12.2023", "zip": "99999", "area": None, "lift": False},
]


def sales():
    """A column of each type, spelled so that the stored readings matter."""
    random, lines = np.random.default_rng(0), ["sold;zip;area;lift;price;quick"]
    for day in np.datetime64("2023-01-01") + random.integers(0, 500, 120):
        area, lift = random.uniform(30, 120), random.random() < 0.5
        cells = [day.item().strftime("%d.%m.%Y"), random.choice(["00501", "02134", "10115"])]
        cells += [f"{area:.1f}".replace(".", ",") if random.random() < 0.9 else "", str(lift).upper()]
        lines.append(
            ";".join([*cells, f"{area * 30 + 200 * lift + random.normal(0, 90):.0f}", "ja" if area < 60 else "nein"])
        )
    return "\n".join(lines)


def fill(service):
    """What a user would leave in a database. Gives each request that must keep its answer."""
    dataset = service.upload(sales(), name="sales")
    binned = {"bins": 4, "guided": True, "clip": 5, "missing": "indicate"}
    line = service.train(dataset, "price", model={"type": "linear_regression"}, exclude=["quick"], alias="price")
    network = service.train(
        dataset,
        "quick",
        model=SMALL,
        preprocessing=binned,
        hyperparameters={"epochs": 5},
        exclude=["price"],
        alias="quick",
    )
    base = {"dataset": "sales", "target": "price", "model": {"type": "linear_regression"}}
    request = {"base": base, "space": {"hyperparameters.l2": {"choice": [0.01, 1]}}}
    sweep = reply(service.http.post("/v1/sweeps?wait=60", json=request), 202)
    paths = ["/v1/datasets/sales", "/v1/datasets/sales/rows?limit=5", "/v1/aliases", f"/v1/sweeps/{sweep['id']}"]
    paths += ["/v1/models/price/coefficients", "/v1/models/quick", "/v1/models/quick/weights"]
    paths += [f"/v1/jobs/{job['id']}{tail}" for job in (line, network) for tail in ("", "/history")]
    asked = {"rows": ROWS}
    requests = [("GET", path, None) for path in paths]
    requests += [("POST", f"/v1/models/{path}", asked) for path in ("price/predict?interval=0.8", "quick/predict")]
    return [[*request, reply(service.http.request(*request[:2], json=request[2]))] for request in requests]


def main(version):
    folder = Path(__file__).with_name(version)
    folder.mkdir()
    expected = {}
    with tempfile.TemporaryDirectory() as scratch, Postgres() as postgres:
        with Service(Path(scratch, "sqlite"), "--workers", "1") as service:
            expected["sqlite"] = fill(service)
            (folder / "model.fitd").write_bytes(service.http.get("/v1/models/quick/export?format=fitd").content)
            service.run("backup", Path(scratch, "fitd.db"), check=True)
        (folder / "fitd.db.gz").write_bytes(gzip.compress(Path(scratch, "fitd.db").read_bytes()))
        url = postgres.new_database()
        with Service(Path(scratch, "postgres"), "--workers", "1", FITD_DATABASE_URL=url) as service:
            expected["postgres"] = fill(service)
        dump = subprocess.check_output([programs() / "pg_dump", "--no-owner", url])
        (folder / "postgres.sql.gz").write_bytes(gzip.compress(dump))
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main(sys.argv[1])
