"""`python -m tests.formats.make N` keeps what this release stores as the fixtures of format version N.

Run it once, when a release changes a stored format. Never make an existing version again: users hold those bytes.
"""

import base64
import gzip
import io
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from zipfile import ZipFile

import numpy as np
from PIL import Image

from tests.postgres import Postgres, programs
from tests.service import Service, eventually, reply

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


def reviews():
    random, words = np.random.default_rng(1), {"good": ["lovely", "bright", "quiet"], "bad": ["damp", "noisy", "dark"]}
    filler = ["the", "flat", "was", "and", "very", "room", "street", "stay", "host", "rather"]
    moods = ["good", "bad"] * 60
    texts = [" ".join(random.permutation([*random.choice(words[one], 2), *random.choice(filler, 6)])) for one in moods]
    return [{"review": text, "mood": mood} for text, mood in zip(texts, moods, strict=True)]


def photo(number):
    """Of several sizes, and too large to be stored as they are. Even numbers are red, and odd ones blue."""
    colour = (200 - number, 40, 40) if number % 2 == 0 else (40, 40, 200 - number)
    Image.new("RGB", (240 + 4 * number, 160), colour).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def photos():
    with ZipFile(file := io.BytesIO(), "w") as archive:
        for number in range(20):
            archive.writestr(f"{('red', 'blue')[number % 2]}/{number}.png", photo(number))
    return file.getvalue()


PRICE = {"dataset": "sales", "target": "price", "exclude": ["quick"]}
QUICK = {"dataset": "sales", "target": "quick", "exclude": ["price"]}
BINNED = {"bins": 4, "guided": True, "clip": 5, "missing": "indicate"}
# By alias: a job, and rows to ask its model about. None has pretrained weights, which would be many megabytes.
MODELS = {
    "price": (PRICE | {"model": {"type": "linear_regression"}}, ROWS),
    "quick": (QUICK | {"model": SMALL, "preprocessing": BINNED, "hyperparameters": {"epochs": 5}}, ROWS),
    "trees": (QUICK | {"model": {"type": "trees", "trees": {"rounds": 10}, "monotone": {"area": 1}}}, ROWS),
    "auto": (PRICE | {"effort": "quick"}, ROWS),
    "mood": (
        {"dataset": "reviews", "target": "mood", "features": ["review"], "model": {"type": "logistic_regression"}}
        | {"preprocessing": {"text": "ngrams"}, "hyperparameters": {"l2": 0.01}},
        [{"review": "a lovely, quiet room"}, {"review": "Damp and DARK"}, {"review": None}],
    ),
    "colour": (
        {"dataset": "photos", "target": "label", "hyperparameters": {"epochs": 2}}
        | {"model": {"type": "cnn", "convolutions": [{"channels": 4, "pool": True}] * 3, "shift": 0, "flip": "none"}},
        [{"image": base64.b64encode(photo(30)).decode()}],
    ),
}


def add_datasets(service):
    """`sales` has a replaced version, a deleted one, and one that was appended to that."""
    header, *lines = sales().split("\n")
    first, start, rest = ("\n".join([header, *part]) for part in (lines[:30], lines[:100], lines[100:]))
    service.upload(first, "draft.csv", "sales")
    replacing = {"files": {"file": ("spring.csv", start)}, "data": {"name": "sales"}}
    reply(service.http.post("/v1/datasets?replace=true", **replacing), 201)
    reply(service.http.post("/v1/datasets/sales/rows", files={"file": ("summer.csv", rest)}), 201)
    service.http.delete("/v1/datasets/sales@2").raise_for_status()
    service.upload(reviews(), name="reviews")
    service.upload(photos(), "photos.zip", "photos")


def add_traffic(service):
    """Counts for drift, and a log with outcomes."""
    rows = [{**row, "sale": key} for key, row in enumerate(service.get("/v1/datasets/sales/rows", limit=40)["rows"])]
    reply(service.http.put("/v1/aliases/price/log", json={"key": "sale"}))
    service.predict({"model": "price"}, [{**row, "area": row["area"] and 10 * row["area"]} for row in rows])
    outcomes = [{"sale": row["sale"], "price": row["price"]} for row in rows[:30]]
    service.http.post("/v1/aliases/price/outcomes", json={"rows": outcomes}).raise_for_status()
    eventually(lambda: service.get("/v1/models/price/drift")["rows"] == 40)
    eventually(lambda: service.get("/v1/aliases/price/performance")["rows"] == 30)


def fill(service, save):
    """Stores what a user would, and calls `save`. Gives each request that must keep its answer."""
    add_datasets(service)
    posted = [
        reply(service.http.post("/v1/jobs", json=spec | {"alias": name}), 202) for name, (spec, _) in MODELS.items()
    ]
    jobs = list(map(service.wait, posted))
    assert [job["error"] for job in jobs] == [None] * len(jobs)
    base = {"dataset": "sales", "target": "price", "model": {"type": "linear_regression"}}
    request = {"base": base, "space": {"hyperparameters.l2": {"choice": [0.01, 1]}}}
    sweep = reply(service.http.post("/v1/sweeps?wait=60", json=request), 202)
    for path in ("datasets/sales", f"jobs/{jobs[0]['id']}", "models/price"):
        reply(service.http.patch(f"/v1/{path}", json={"tags": {"stage": "approved"}, "note": "Checked."}))
    add_traffic(service)
    save()
    paths = ["/v1/datasets", "/v1/datasets/sales@1", "/v1/datasets/sales/rows?offset=97&limit=5", "/v1/aliases"]
    paths += [f"/v1/sweeps/{sweep['id']}", "/v1/models?dataset=sales&target=price&sort=rmse&tag=stage"]
    paths += ["/v1/models/price/coefficients", "/v1/models/quick/weights", "/v1/models/price/drift"]
    paths += ["/v1/aliases/price/log", "/v1/aliases/price/performance"]
    paths += [f"/v1/models/{alias}" for alias in MODELS if alias != "colour"]  # Its example is a whole picture.
    paths += [f"/v1/jobs/{job['id']}{tail}" for job in jobs[:2] for tail in ("", "/history", "/predictions")]
    requests = [("GET", path, None) for path in paths]
    # Last, as they add to the counts and the log.
    requests += [("POST", "/v1/models/price/predict?interval=0.8&explain=2", {"rows": ROWS})]
    requests += [("POST", f"/v1/models/{alias}/predict", {"rows": rows}) for alias, (_, rows) in MODELS.items()]
    answers = [[*request, reply(service.http.request(*request[:2], json=request[2]))] for request in requests]
    for _, path, _, answer in answers:
        if path.endswith("/drift"):
            del answer["since"]  # It moves with the clock.
    return answers


def main(version):
    folder, expected, files = Path(__file__).with_name(version), {}, {}
    if folder.exists():
        sys.exit(f"{folder} exists, and users hold those bytes.")
    options = {"FITD_TEXT_ENCODER": "off", "FITD_PICTURE_ENCODER": "off"}
    with tempfile.TemporaryDirectory() as scratch, Postgres() as postgres:
        with Service(Path(scratch, "sqlite"), "--workers", "1", **options) as service:
            expected["sqlite"] = fill(service, lambda: service.run("backup", Path(scratch, "fitd.db"), check=True))
            for alias in MODELS:
                files[f"{alias}.fitd"] = service.http.get(f"/v1/models/{alias}/export").raise_for_status().content
        files["fitd.db.gz"] = gzip.compress(Path(scratch, "fitd.db").read_bytes())
        url = postgres.new_database()
        dump = [programs() / "pg_dump", "--no-owner", "--file", Path(scratch, "dump"), url]
        with Service(Path(scratch, "postgres"), "--workers", "1", FITD_DATABASE_URL=url, **options) as service:
            expected["postgres"] = fill(service, lambda: subprocess.run(dump, check=True))
        files["postgres.sql.gz"] = gzip.compress(Path(scratch, "dump").read_bytes())
    folder.mkdir()
    for name, content in {**files, "expected.json": json.dumps(expected).encode() + b"\n"}.items():
        (folder / name).write_bytes(content)


if __name__ == "__main__":
    main(sys.argv[1])
