"""Logistic regression against a narrow network of six layers, under three optimizers, with MSE as the loss.

python examples/deep_and_narrow.py [FILE]

FILE's last column has two classes. Without it, the task is to tell the middle species of iris from the other two,
which no straight line can do.
"""

import sys

from sklearn.datasets import load_iris

from fitd import Client

client = Client()
if len(sys.argv) > 1:
    dataset = client.upload(sys.argv[1])
else:
    iris = load_iris()
    dataset = client.upload(iris.data, iris.target == 1)

hidden = [(7, "tanh"), (2, "leaky_relu"), (4, "sigmoid"), (7, "relu"), (4, "tanh")]
layers = [{"units": units, "activation": activation} for units, activation in hidden]
models = {
    "logistic": {"type": "logistic_regression"},
    "mlp": {"type": "mlp", "layers": layers, "init": "kaiming_uniform"},
}

print("model     optimizer  train loss  test accuracy")
for name, model in models.items():
    for optimizer, rate in {"sgd": 0.2, "adam": 0.005, "adagrad": 0.05}.items():
        job = client.train(
            dataset,
            dataset.columns[-1].name,
            task="classification",
            model=model,
            hyperparameters={
                "optimizer": optimizer,
                "learning_rate": rate,
                "loss": "mse",
                "batch_size": 16,
                "epochs": 300,
            },
            split={"test": 0.3},
        )
        print(f"{name:9} {optimizer:9} {job.metrics.train.loss:11.4f} {job.metrics.test.accuracy:14.4f}")
