"""Retrain every week, and serve the new model only if it is better. It is safe to run from cron.

python examples/weekly.py [FILE]    # with the columns order_id, returned and any features
"""

import sys

import numpy as np

from fitd import Client, FitdError

client = Client()


def retrain(data) -> str:
    # The name passes from week to week, and holds each new file to the types of the last.
    like = {"like": "orders"} if any(one.name == "orders" for one in client.datasets.list()) else {}
    orders = client.upload(data, name="orders", replace=True, **like)
    job = client.train(
        orders,
        "returned",
        model={"type": "logistic_regression"},
        split={"key": "order_id", "test": 0.2},  # An order that tests one week's model tests every week's.
        alias="returns",
        promote_if={"metric": "log_loss", "min_delta": 0.001},
        fail_on=["stray_values", "target_leak", "no_better_than_baseline"],
    )
    return "promoted" if job.promotion.moved else "kept the old model"


if len(sys.argv) > 1:
    try:
        print(retrain(sys.argv[1]))
    except FitdError as error:
        sys.exit(f"stopped: {error}")
else:
    random = np.random.default_rng(0)
    price, days = random.uniform(5, 200, 3000).round(2), random.integers(1, 9, 3000)
    returned = np.where(price / 50 + days / 2 + random.logistic(size=3000) > 5, "yes", "no")
    first = {"order_id": np.arange(3000), "price": price, "returned": returned}
    better = first | {"delivery_days": days}
    mistyped = better | {"price": np.append("ask Sales", price[1:])}
    for week, data in enumerate([first, better, better, mistyped], 1):
        try:
            print(f"week {week}: {retrain(data)}")
        except FitdError as error:
            print(f"week {week}: stopped: {error}")
