"""Serving what `auto` makes of a real table, beside a default CatBoost model of it behind FastAPI."""

import shutil
from collections.abc import Iterator
from time import perf_counter

import orjson

from benchmarks.load import ON_SERVER_CORE, Post
from benchmarks.rows import Row, against, within
from benchmarks.run import Run, finished, scratch, serve
from benchmarks.serving import servers
from benchmarks.serving.section import best_of
from benchmarks.tables import FILES
from tests.service import Service


def measure(run: Run) -> Iterator[Row]:
    table = next(one for one in FILES if one.name == "magic")
    if (frame := table.read(run)) is None or not shutil.which("wrk"):
        yield Row("requests a second", "", f"left out: needs wrk, and {table.source} under --data")
        return
    from catboost import CatBoostClassifier

    frame = frame.sample(run.pick(len(frame), 1_000), random_state=run.seed)
    features = frame.drop(columns=table.target)
    with serve("--workers", "1", prefix=ON_SERVER_CORE) as service, scratch() as folder:
        dataset, models = service.upload(frame.to_csv(index=False)), {}
        for effort in ("standard", "quick"):
            models[effort] = finished(service, dataset, table.target, effort=effort)["model"]
        peer = CatBoostClassifier(silent=True, allow_writing_files=False).fit(features, frame[table.target])
        peer.save_model(folder / "model.cbm")
        with servers.uvicorn("catboost_app:app", folder) as port:
            for rows, work, times in ((1, "one row", 2), (1_000, "1,000 rows", 1)):
                body = orjson.dumps({"rows": features[:rows].to_dict("records")})
                posts = {
                    name: Post(service.port, f"/v1/models/{model}/predict", body) for name, model in models.items()
                }
                for post in posts.values():
                    post.send()
                best = best_of(run, posts | {"CatBoost": Post(port, "/predict", body)})
                for effort in models:
                    peers, target = {"CatBoost": best["CatBoost"].rate}, times if effort == "standard" else None
                    yield against(f"`{effort}`, {work}", "/s", best[effort].rate, peers, target)
    with scratch() as folder:
        began = perf_counter()
        with Service(folder):
            yield within("`fitd serve`, until it is ready", "s", perf_counter() - began, 2)
