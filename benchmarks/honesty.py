"""The error that a job reports, beside the one that its model makes on later rows or new keys."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks.rows import Row, Verdict, at_most
from benchmarks.run import Run, finished, serve

Case = tuple[str, pd.DataFrame, pd.DataFrame]  # its name, the rows to upload, and later ones
SPLITS = {"fitd": {}, "`split.random`": {"split": {"random": True}}}


def _bikes(run: Run) -> Iterator[Case]:
    if not run.quick and (path := run.find("bike_hour.csv.gz")):
        frame = pd.read_csv(path).drop(columns=["casual", "registered"]).rename(columns={"cnt": "y"})
        later = frame.dteday.between("2012-04-01", "2012-06-30")
        yield "bike rentals by the hour, next quarter", frame[frame.dteday < "2012-04-01"], frame[later]


def _shops(random: np.random.Generator, days: int) -> Case:
    """Each shop has a size, a weekly rhythm and a level that wanders."""
    shop, day = np.divmod(np.arange(12 * days), days)
    level = (random.uniform(100, 300, (12, 1)) + random.normal(0, 2, (12, days)).cumsum(axis=1)).ravel()
    offer = random.integers(0, 2, len(day))
    sales = level + 25 * offer + 30 * (day % 7 > 4) + random.normal(0, 5, len(day))
    dates = (np.datetime64("2023-01-02") + day).astype(str)
    frame = pd.DataFrame({"shop": [f"shop {one}" for one in shop], "date": dates, "offer": offer, "y": sales.round(1)})
    return "12 shops by the day, next weeks", frame[day < 0.9 * days], frame[day >= 0.9 * days]


def _people(random: np.random.Generator, count: int, name: str, *, are_visits: bool) -> Case:
    """Five rows a person, whose target is half a function of the features and half their own."""
    who, jitter = np.repeat(np.arange(2 * count), 5), 0.1 * are_visits
    traits = random.normal(size=(2 * count, 6))
    frame = pd.DataFrame(traits[who] + random.normal(0, jitter, (len(who), 6))).add_prefix("x")
    frame["y"] = 10 * ((traits[:, 0] + random.normal(size=2 * count))[who] + random.normal(0, jitter, len(who)))
    if are_visits:
        frame["patient_id"] = [f"P{one}" for one in who]
    return name, frame[who < count].round(3), frame[who >= count].round(3)


def measure(run: Run) -> Iterator[Row]:
    random, people = np.random.default_rng(run.seed), run.pick(600, 60)
    cases = [
        *_bikes(run),
        _shops(random, run.pick(400, 30)),
        _people(random, people, "five visits a patient, new patients", are_visits=True),
        _people(random, people, "five copies of each row, new rows", are_visits=False),
    ]
    with serve() as service:
        for name, past, later in cases:
            dataset, reported, real = service.upload(past.to_csv(index=False)), {}, {}
            for side, spec in SPLITS.items():
                job = finished(service, dataset, **spec)
                predictions = service.predict(job, later.drop(columns="y").to_dict("records"))["predictions"]
                reported[side] = job["metrics"]["test"]["rmse"]
                real[side] = float(np.sqrt(np.mean((predictions - later.y) ** 2)))
            ratio = real["fitd"] / reported["fitd"]
            honest = Verdict(f"real is {ratio:.2f}x", "0.7x to 1.4x", 0.7 <= ratio <= 1.4)
            no_worse = at_most(real["fitd"] / real["`split.random`"], 1.05)
            yield Row(f"{name}: reported", "RMSE", reported.pop("fitd"), reported, [honest])
            yield Row(f"{name}: real", "RMSE", real.pop("fitd"), real, [no_worse])
