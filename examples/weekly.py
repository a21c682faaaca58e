"""The loop of a model in use: serve, log, learn the outcomes, look for drift, retrain, and promote if it is better.

python examples/weekly.py            # a made-up shop, for four weeks
python examples/weekly.py FILE       # from cron, after that: this week's outcomes, as order_id and returned
"""

import sys
from datetime import datetime

import numpy as np

from fitd import Client, FitdError

client = Client()


def retrain(dataset) -> str:
    job = client.train(
        dataset,
        "returned",
        model={"type": "logistic_regression"},
        split={"key": "order_id", "test": 0.2},  # An order that tests one week's model tests every week's.
        alias="returns",
        promote_if={"metric": "log_loss", "min_delta": 0.01},
        fail_on=["stray_values", "target_leak", "no_better_than_baseline"],
    )
    return "promoted" if job.promotion.moved else "kept the old model"


def end_the_week(outcomes, began=None) -> str:
    client.add_outcomes("returns", outcomes)
    drifted = [one.name for one in client.drift("returns", since=began).features if one.drifted]
    live = client.performance("returns", since=began)
    # The name's next version: every logged order that has an outcome by now.
    verdict = retrain(client.dataset_from_log("returns", name="orders", replace=True))
    scores = f"accuracy {live.metrics.accuracy:.0%}, promised {live.promised.accuracy:.0%}"
    return f"{verdict}; {scores}; drifted: {', '.join(drifted) or 'nothing'}"


def orders_of(week: int) -> dict:
    """From week 2 a slower courier delivers, and customers have learned to wait."""
    random, wait = np.random.default_rng(week), 4 if week >= 2 else 0
    price, days = random.uniform(5, 200, 2000).round(2), random.integers(1, 9, 2000)
    returned = np.where(price / 50 + days / 2 + random.logistic(size=2000) > 5, "yes", "no")
    ids = 10_000 * week + np.arange(2000)
    return {"order_id": ids, "price": price, "delivery_days": days + wait, "returned": returned}


if len(sys.argv) > 1:
    try:
        print(end_the_week(sys.argv[1]))
    except FitdError as error:
        sys.exit(f"stopped: {error}")
else:
    print(f"week 0: {retrain(client.upload(orders_of(0), name='orders', replace=True))}")
    client.start_log("returns", key="order_id", days=90)
    for week in (1, 2, 3):
        began, orders = datetime.now(), orders_of(week)
        outcomes = {"order_id": orders["order_id"], "returned": orders.pop("returned")}
        client.predict("returns", orders)  # The shop does this as each order comes in.
        print(f"week {week}: {end_the_week(outcomes, began)}")
