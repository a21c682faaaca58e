"""Every optimizer, head, loss and activation between them, each with dropout and a short last batch."""

from tests.gradient.cases import case

LAYERS = [{"units": 9, "activation": "gelu", "dropout": 0.2}, {"units": 4, "activation": "tanh"}]
OTHERS = [{"units": 5, "activation": name} for name in ("relu", "leaky_relu", "sigmoid", "silu")]
RECIPES = {
    "sgd": {"optimizer": "sgd", "head": "values", "loss": "mae", "model": {"layers": LAYERS, "bias": False}},
    "nesterov": {"optimizer": "sgd", "momentum": 0.9, "nesterov": True, "clip_norm": 0.3, "weight_decay": 0.1},
    "adam": {"optimizer": "adam", "head": "sigmoid", "outputs": 1, "l1": 0.01, "l2": 0.1, "data": {"weighted": True}},
    "adamw": {"optimizer": "adamw", "weight_decay": 0.5, "loss": "mse", "model": {"layers": LAYERS, "ensemble": 3}},
    "adagrad": {"optimizer": "adagrad", "head": "values", "loss": "huber", "weight_decay": 0.1},
    "rmsprop": {"optimizer": "rmsprop", "head": "values", "model": {"layers": [*LAYERS[:1], *OTHERS]}},
}


def recipe(name, **changes):
    usual = {"head": "softmax", "outputs": 3, "rows": 45, "held_out": 20, "batch_size": 10, "model": {"layers": LAYERS}}
    return case("torch", **usual | {"learning_rate": 0.01, "epochs": 2} | RECIPES[name] | changes)
