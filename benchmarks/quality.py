"""`auto` at each effort beside default CatBoost and AutoGluon given a minute, on the same rows of real tables."""

import io
from collections.abc import Iterator
from time import perf_counter

from scipy.stats import gmean

from benchmarks import peers
from benchmarks.contest import Contest
from benchmarks.rows import Row, Verdict, at_most, within
from benchmarks.run import Run, finished, serve
from benchmarks.tables import DEVELOPED_ON, FILES, UNSEEN

EFFORTS = "quick", "standard", "best"
# The most that fitd's figure may be, as a multiple of a peer's.
TARGETS = {
    "quick": [("loss", "CatBoost", 1.0), ("seconds", "CatBoost", 0.5)],
    "standard": [("loss", "CatBoost", 0.98), ("loss", "AutoGluon", 1.0), ("seconds", "CatBoost", 2.0)],
    "best": [("loss", "AutoGluon", 0.99), ("seconds", "AutoGluon", 1.0)],
}


def measure(run: Run) -> Iterator[Row]:
    tables = run.pick([*DEVELOPED_ON, *UNSEEN], FILES[-2:-1])
    contests = [Contest(table, frame, run.seed) for table in tables if (frame := table.read(run)) is not None]
    if not contests:
        yield Row("test loss of `auto`", "", "left out: give the tables' folder as --data")
        return
    results, has_autogluon = {}, not (run.quick or peers.why_not("autogluon"))
    with serve() as service:
        import catboost  # noqa: F401  Or its first fit would be charged for loading it.

        for contest in contests:
            dataset = service.upload(contest.csv())
            if not results:  # And so would each worker's.
                for job in [service.submit(dataset, contest.table.target) for _ in service.get("/v1/workers")["items"]]:
                    service.wait(job)
            found = {effort: contest.fitd(service, dataset, effort) for effort in EFFORTS}
            found |= {"CatBoost": contest.catboost()} | ({"AutoGluon": contest.autogluon()} if has_autogluon else {})
            results[contest.table] = found
            yield _of_table(contest, found)
    for work, chosen in (("all tables", list(results)), ("unseen tables", [one for one in results if one in UNSEEN])):
        for effort in EFFORTS if chosen else ():
            for figure, peer, most in TARGETS[effort]:
                if ratios := _ratios([results[one] for one in chosen], effort, peer, figure):
                    mean = float(gmean(ratios))
                    yield Row(f"`{effort}`, {work}: {figure} over {peer}'s", "x", mean, {}, [at_most(mean, most)])
    for figure, most in (("loss", 1.05), ("seconds", 5)):
        worst = max(_ratios(list(results.values()), "standard", "CatBoost", figure))
        yield Row(f"`standard`, worst table: {figure} over CatBoost's", "x", worst, {}, [at_most(worst, most)])


def _ratios(results: list[dict], effort: str, peer: str, figure: str) -> list[float]:
    return [getattr(one[effort], figure) / getattr(one[peer], figure) for one in results if peer in one]


def _of_table(contest: Contest, found: dict) -> Row:
    ours, catboost = found["standard"], found["CatBoost"]
    work = f"{contest.table.name}{' (unseen)' * (contest.table in UNSEEN)}, {len(contest.frame):,} rows"
    others = {name if name[0].isupper() else f"`{name}`": one.loss for name, one in found.items() if one is not ours}
    verdicts = [at_most(ours.loss / catboost.loss, 1.05), at_most(ours.seconds / catboost.seconds, 5, "x the time")]
    return Row(work, "log loss" if contest.classes else "RMSE", ours.loss, others, verdicts)


def measure_time(run: Run) -> Iterator[Row]:
    """From the POST to the finished job."""
    if run.quick or (path := run.find("mnist.npz")) is None:
        yield Row("`auto` on MNIST", "s", "left out: needs mnist.npz under --data")
        return
    with serve() as service:
        dataset = service.upload(io.BytesIO(path.read_bytes()), "mnist.npz")
        began = perf_counter()
        accuracy = 100 * finished(service, dataset)["metrics"]["test"]["accuracy"]
    yield within("`auto` on MNIST", "s", perf_counter() - began, 60)
    yield Row("its test accuracy", "%", accuracy, {}, [Verdict(f"{accuracy:.2f}%", "≥ 98.3%", accuracy >= 98.3)])
