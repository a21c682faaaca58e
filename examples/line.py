"""Recover y = 13x + 2 from noisy points by gradient descent, and plot the run.

python examples/line.py [FILE FEATURE TARGET]
"""

import sys

import numpy as np

from fitd import Client

if len(sys.argv) > 1:
    data, feature, target = sys.argv[1:]
else:
    random = np.random.default_rng(0)
    x = random.random(1000)
    data, feature, target = {"x": x, "y": 13 * x + 2 + random.normal(0, 0.5, 1000)}, "x", "y"

client = Client()
job = client.train(
    data,
    target,
    features=[feature],
    model={"type": "linear_regression", "init": {"type": "uniform", "low": -0.1, "high": 0.1}},
    hyperparameters={"optimizer": "sgd", "learning_rate": 0.02, "batch_size": 32, "epochs": 100},
    split={"test": 0.2},
)

intercept, slope = client.coefficients(job)["estimate"].to_numpy()[:2]
print(f"slope: {slope:.4g}")
print(f"intercept: {intercept:.4g}")
print(f"test r2: {job.metrics.test.r2:.3f}")
for plot in ("loss", "predicted_vs_actual"):
    client.plot(job, plot, to=f"{plot}.svg")
    print(f"wrote {plot}.svg")
