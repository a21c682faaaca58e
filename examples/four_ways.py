"""One linear regression, from the same starting weights, in NumPy, Keras, PyTorch and fitd.

Start `fitd serve`, `pip install keras`, and run this file. It fails unless all four end on the same weights.
"""

import os

os.environ.setdefault("KERAS_BACKEND", "torch")

import keras
import numpy as np
import torch

from fitd import Client

RATE, EPOCHS, BATCH = 0.05, 10, 16

random = np.random.default_rng(0)
X = random.normal(size=(100, 2)).astype(np.float32)
Y = (X @ [[2], [-3.4]] + 4.2 + random.normal(0, 0.1, (100, 1))).astype(np.float32)
WEIGHT, BIAS = np.float32([[0.5, -0.25]]), np.float32([0.1])  # outputs × inputs, and outputs
BATCHES = [(X[start : start + BATCH], Y[start : start + BATCH]) for start in range(0, len(X), BATCH)]


def with_numpy():
    weight, bias = WEIGHT.copy(), BIAS.copy()
    for _ in range(EPOCHS):
        for x, y in BATCHES:
            slope = 2 * (x @ weight.T + bias - y) / len(x)  # of the mean squared error, by each prediction
            weight -= RATE * slope.T @ x
            bias -= RATE * slope.sum(axis=0)
    return weight, bias


def with_keras():
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
    model.set_weights([WEIGHT.T, BIAS])
    model.compile(keras.optimizers.SGD(RATE), "mse")
    model.fit(X, Y, batch_size=BATCH, epochs=EPOCHS, shuffle=False, verbose=0)
    kernel, bias = model.get_weights()
    return kernel.T, bias


def with_pytorch():
    model = torch.nn.Linear(2, 1)
    model.load_state_dict({"weight": torch.tensor(WEIGHT), "bias": torch.tensor(BIAS)})
    optimizer = torch.optim.SGD(model.parameters(), RATE)
    for _ in range(EPOCHS):
        for x, y in BATCHES:
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(model(torch.tensor(x)), torch.tensor(y)).backward()
            optimizer.step()
    return model.weight.tolist(), model.bias.tolist()


def with_fitd():
    client = Client()
    job = client.train(
        X,
        Y[:, 0],
        model={"type": "linear_regression", "init": {"layers": [{"weight": WEIGHT.tolist(), "bias": BIAS.tolist()}]}},
        hyperparameters={
            "optimizer": "sgd",
            "learning_rate": RATE,
            "batch_size": BATCH,
            "epochs": EPOCHS,
            "shuffle": False,
        },
        split={"validation": 0, "test": 0},
    )
    layer = client.weights(job).networks[0].layers[0]
    return layer.weight, layer.bias


if __name__ == "__main__":
    ways = {"NumPy": with_numpy, "Keras": with_keras, "PyTorch": with_pytorch, "fitd": with_fitd}
    results = {name: np.append(*train()) for name, train in ways.items()}
    print(f"{'':8}{'w0':>11}{'w1':>11}{'bias':>11}")
    for name, parameters in results.items():
        print(f"{name:8}" + "".join(f"{value:11.6f}" for value in parameters))
    difference = np.ptp(list(results.values()), axis=0).max()
    if not difference < 1e-5:
        raise SystemExit(f"They differ by {difference:.1e}.")
    print(f"All four agree to within {difference:.1e}.")
