"""Watch per-sample SGD take its first 15 steps, then compare where it ends with least squares.

python examples/sgd_step_by_step.py [FILE FEATURE FEATURE TARGET]
"""

import sys

import numpy as np

from fitd import Client

if len(sys.argv) > 1:
    data, *features, target = sys.argv[1:]
else:
    random = np.random.default_rng(0)
    x1, x2 = random.uniform(0, 5, (2, 200))
    data, features, target = {"x1": x1, "x2": x2, "y": 2 * x1 + 3 * x2 + random.normal(1, 0.5, 200)}, ["x1", "x2"], "y"

client = Client()
dataset = client.upload(data)
shared = {"features": features, "split": {"validation": 0, "test": 0}}
descent = client.train(
    dataset,
    target,
    model={"type": "linear_regression", "init": "zeros"},
    hyperparameters={
        "optimizer": "sgd",
        "learning_rate": 0.01,
        "batch_size": 1,
        # At a constant rate, single rows would keep jolting the weights around the minimum.
        "schedule": {"type": "step", "step_size": 5, "gamma": 0.5},
        "tolerance": 1e-7,
        "epochs": 500,
        "trace_steps": 15,
    },
    **shared,
)
exact = client.train(dataset, target, model={"type": "linear_regression"}, **shared)


def columns(layers):
    return " ".join(f"{value:8.4f}" for value in [*layers[0].weight[0], *layers[0].bias])


print(f"step {'loss':>8}  {'gradients (w1, w2, b)':>26}  {'parameters after the step':>26}")
for step in client.trace(descent):
    print(f"{step.step:4} {step.loss:8.4f}  {columns(step.gradients)}  {columns(step.parameters)}")

print(f"\nStopped by {descent.stopped_by} after {descent.progress.epoch} epochs. Intercept, then slopes:")
for name, job in {"sgd": descent, "exact": exact}.items():
    print(f"{name}:", *(f"{value:.4g}" for value in client.coefficients(job)["estimate"]))
