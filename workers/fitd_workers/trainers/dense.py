"""The trainer of dense networks: gradient descent and, with `model.blend`, a mix with a ridge fit."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from fitd.columns import Array
from fitd.errors import JobFailure, listed
from fitd.families.base import Predictor
from fitd.families.blend import Blend
from fitd.families.dense.network import DenseNetworks, Layer, Network
from fitd.metrics.loss import combine, mean_loss
from fitd.model.evaluation import decode
from fitd.specs.job import JobSpec
from fitd.specs.network import GivenInit, ModelSpec
from fitd_workers.trainers.base import Fit, FitTask, Tuned
from fitd_workers.trainers.exact.fit import fit_exact
from fitd_workers.trainers.gradient.engines import choose_engine
from fitd_workers.trainers.gradient.loop import train
from fitd_workers.training.data import EncodedData
from fitd_workers.training.monitor import Monitor

_MOST_BLENDED_OUTPUTS = 32  # Each widens every layer by two units; beyond this the networks are only calibrated.
_MOST_CELLS = 2**23  # in the sample that the ridge fit, or its share, is fitted on
_LEAST_GAIN = 1e-4  # The last digits of a wide fit take most of its steps, and a blend has no use for them.
_NEWTON_WORK, _LEAST_ROWS = 2e9, 3_000  # rows × coefficients², for one step
# Priors, in nats, that keep a few dozen validation rows from pulling the shares far.
_USUAL_LINEAR_SHARE, _LINEAR_PRIOR, _TOTAL_PRIOR = 0.2, 2.0, 10.0
_NEGLIGIBLE_SHARE = 0.02


def fit(task: FitTask, monitor: Monitor) -> Fit:
    spec, data, device = task.spec, task.data, task.device
    _check_given_weights(spec, data)
    if task.tuned is not None:
        options = spec.hyperparameters.without("early_stopping").changed(epochs=task.tuned.best_epoch)
        spec = spec.changed(hyperparameters=options)
    rows, validation = data.scaled_parts["train"], data.scaled_parts.get("validation")
    trained = train(
        spec,
        data.target.head,
        len(data.target.outputs()),
        (choose_engine(spec, device).name == "kernel" and rows.as_bytes(monitor)) or rows.whole(monitor),
        None if validation is None else validation.whole(monitor),
        monitor,
        device=device,
        start=None if task.parent is None else task.parent.as_networks(),
        resume=task.resume,
    )
    networks, shares, began = trained.networks, None, time.perf_counter()
    if data.input_scaling is not None:
        networks = [data.input_scaling.folded_into(network) for network in networks]
    if spec.model.blend:
        networks, shares = _blended(networks, task, monitor)
        if data.target.head == "exp" and spec.model.bias:
            networks = _with_true_total(networks, task, monitor)
    return Fit(
        DenseNetworks(networks),
        _structure(spec.model, networks[0]),
        trained.engine,
        trained.stopped_by,
        trained.seconds + time.perf_counter() - began,
        Tuned(trained.best_epoch, shares),
        trace=trained.trace,
        answer_on_device=_on_device(networks, task, monitor),
    )


def _on_device(networks: list[Network], task: FitTask, monitor: Monitor) -> Callable[[Iterable[Array]], Array] | None:
    if task.device == "cpu":
        return None
    from fitd_workers.trainers.gradient.engines.cuda.answers import answers_on

    return partial(answers_on, task.device, networks, task.data.target.head, poll=monitor.poll)


def _with_true_total(networks: list[Network], task: FitTask, monitor: Monitor) -> list[Network]:
    """Shifted so that the training rows' predictions add up. Dropout and early stopping leave a log link's too low."""
    examples, on_device = task.data.parts["train"], _on_device(networks, task, monitor)
    answers = on_device(examples.inputs(monitor)) if on_device else examples.answers(DenseNetworks(networks), monitor)
    rows = examples.labelled
    actual, predicted = (
        np.average(one, 0, rows.sample_weight) for one in (rows.actual, decode(task.data.target, answers, rows))
    )
    shift = np.log(actual / predicted).astype(np.float32)
    if not np.isfinite(shift).all():
        return networks
    return [[*hidden, replace(last, bias=last.bias + shift)] for *hidden, last in networks]


def _check_given_weights(spec: JobSpec, data: EncodedData) -> None:
    init, width = spec.model.init, data.encoder.width
    if isinstance(init, GivenInit) and len(init.layers[0].weight[0]) != width:
        inputs = listed((one.name for one in data.encoder.inputs()), 20)
        message = f"model.init.layers.0.weight must have a column for each of the {width} inputs: {inputs}."
        raise JobFailure(message, code="invalid_spec")


def _structure(model: ModelSpec, network: Network) -> ModelSpec:
    if model.blend:  # Folding it in has widened the layers.
        model = model.changed(
            layers=[one.changed(units=len(has.bias)) for one, has in zip(model.layers, network[:-1], strict=True)]
        )
    # Given weights can be megabytes, which each load of the model would parse.
    return model.without("init") if isinstance(model.init, GivenInit) else model


def _blended(networks: list[Network], task: FitTask, monitor: Monitor) -> tuple[list[Network], list[float]]:
    """The blend folded into plain networks, which cost no more to serve, and the networks' and the ridge's shares."""
    parts: list[Predictor] = [DenseNetworks(networks)]
    if len(task.data.target.outputs()) <= _MOST_BLENDED_OUTPUTS:
        parts.append(_ridge(task.data, task.spec, monitor))
    shares = (task.tuned and task.tuned.blend_shares) or _best_shares(parts, len(networks), task, monitor)
    used = 2 if shares[1] else 1
    folded = Blend(parts[:used], shares[:used]).as_networks()
    assert folded is not None  # `model.blend` is refused for other layers than ReLUs.
    return folded, shares


def _best_shares(parts: list[Predictor], members: int, task: FitTask, monitor: Monitor) -> list[float]:
    """For a regression they add up to 1. For classes their sum is free, which calibrates the probabilities."""
    from scipy.optimize import minimize  # slow to import

    data, settings, head = task.data, task.spec.hyperparameters, task.data.target.head
    most = _MOST_CELLS // max(data.encoder.width, len(data.target.outputs()) * members)
    rows = data.parts["validation"].sample(most, task.spec.seed).whole(monitor)
    networks, *ridge = (np.array(part.outputs(rows.x), np.float64) for part in parts)

    def cost(point: Array) -> float:
        total, share = point
        outputs = (total - share) * networks + share * (ridge[0] if ridge else 0.0)
        error = mean_loss(settings, head, combine(outputs, head), rows.y, rows.weight)
        nats = len(rows) * (error if settings.loss == "cross_entropy" else math.log(error + 1e-300) / 2)
        return float(nats + _TOTAL_PRIOR * (total - 1) ** 2 + _LINEAR_PRIOR * (share - _USUAL_LINEAR_SHARE) ** 2)

    bounds = [(1.0, 1.0) if task.spec.task == "regression" else (0.3, 3.0), (0.0, 1.0 if ridge else 0.0)]
    total, share = minimize(cost, [1.0, min(_USUAL_LINEAR_SHARE, bounds[1][1])], bounds=bounds).x.tolist()
    return [total, 0.0] if share < _NEGLIGIBLE_SHARE else [total - share, share]


def _ridge(data: EncodedData, spec: JobSpec, monitor: Monitor) -> DenseNetworks:
    """On every input but the bins."""
    inputs, head, outputs = data.encoder.inputs(), data.target.head, len(data.target.outputs())
    used = np.flatnonzero([not one.is_bin for one in inputs])
    coefficients = (1 + len(used)) * (max(1, outputs - 1) if head == "softmax" else 1)
    most = min(max(_LEAST_ROWS, int(_NEWTON_WORK / coefficients**2)), _MOST_CELLS // len(used))
    sample = data.scaled_parts["train"].sample(most, spec.seed, np.float64)
    blocks = [replace(block, x=block.x[:, used]) for block in sample.blocks(monitor)]
    rows = sum(map(len, blocks))
    # Least squares is shrunk noticeably only where there are few rows an input; classes get scikit-learn's C = 1.
    l2 = (200 * (len(used) / rows) ** 2 if spec.task == "regression" else 1) / rows
    ridge = spec.without("max_seconds").changed(hyperparameters=spec.hyperparameters.changed(l1=0.0, l2=l2))
    (layer,) = fit_exact(
        ridge, head, lambda: iter(blocks), [inputs[index] for index in used], outputs, monitor, least_gain=_LEAST_GAIN
    ).network
    weight, bias = np.zeros((outputs, len(inputs))), layer.bias
    weight[:, used] = layer.weight
    if spec.hyperparameters.loss == "quantile" and spec.model.bias:  # The line is moved from the mean to the quantile.
        residuals = np.concatenate([block.y - block.x @ layer.weight.T for block in blocks])
        bias = np.quantile(residuals, spec.hyperparameters.quantile, axis=0)
    return DenseNetworks([[Layer(weight, bias, "identity")]])
