"""The trainer of dense networks: gradient descent and, with `model.blend`, a mix with a ridge fit."""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from fitd.columns import Array
from fitd.encoding.base import Rows
from fitd.errors import JobFailure, listed
from fitd.families.base import Predictor
from fitd.families.blend import Blend
from fitd.families.dense.network import DenseNetworks, Network
from fitd.specs.job import JobSpec
from fitd.specs.network import GivenInit, ModelSpec
from fitd_workers.trainers.base import Fit, FitTask, Tuned
from fitd_workers.trainers.boosting.inputs import unbinned
from fitd_workers.trainers.gradient.engines import choose_engine
from fitd_workers.trainers.gradient.loop import GradientFit, train
from fitd_workers.trainers.gradient.workload import Folds
from fitd_workers.trainers.mixing import MOST_CELLS, MOST_LINEAR_OUTPUTS, best_shares, ridge, shift_to_true_total
from fitd_workers.training.data import EncodedData
from fitd_workers.training.monitor import Monitor

_USUAL_SHARES = 0.8, 0.2  # of the networks and the ridge fit


def fit(task: FitTask, monitor: Monitor) -> Fit:
    spec, data = task.spec, task.data
    rows, validation = data.scaled_parts["train"], data.scaled_parts.get("validation")
    as_bytes = choose_engine(spec, task.device).name == "kernel" and rows.as_bytes(monitor)
    held = None if validation is None else validation.whole(monitor)
    trained = train_networks(task, as_bytes or rows.whole(monitor), held, monitor, task.resume)
    networks, shares, began = for_plain_inputs(trained.networks, task), None, time.perf_counter()
    if spec.model.blend:
        networks, shares = _blended(networks, task, monitor)
        if data.target.head == "exp" and spec.model.bias:
            examples, on_device = data.parts["train"], _on_device(networks, task, monitor)
            answers = (
                on_device(examples.inputs(monitor)) if on_device else examples.answers(DenseNetworks(networks), monitor)
            )
            networks = shifted(networks, shift_to_true_total(data, answers))
    return Fit(
        DenseNetworks(networks),
        structure(spec.model, networks[0]),
        trained.engine,
        trained.stopped_by,
        trained.seconds + time.perf_counter() - began,
        Tuned(trained.best_epoch, shares),
        trace=trained.trace,
        answer_on_device=_on_device(networks, task, monitor),
    )


def train_networks(
    task: FitTask,
    rows: Rows,
    validation: Rows | None,
    monitor: Monitor,
    resume: bytes | None,
    folds: Folds | None = None,
) -> GradientFit:
    spec, target = task.spec, task.data.target
    _check_given_weights(spec, task.data)
    if task.tuned is not None:
        options = spec.hyperparameters.without("early_stopping").changed(epochs=task.tuned.best_epoch)
        spec = spec.changed(hyperparameters=options)
    start = None if task.parent is None else task.parent.pieces()[0][0].as_networks()
    if task.parent is not None and start is None:  # It is a blend that has dropped them.
        spec = spec.changed(model=spec.model.without("init"))
    return train(
        spec,
        target.head,
        len(target.outputs()),
        rows,
        validation,
        monitor,
        device=task.device,
        start=start,
        resume=resume,
        folds=folds,
    )


def for_plain_inputs(networks: list[Network], task: FitTask) -> list[Network]:
    scaling = task.data.input_scaling
    return networks if scaling is None else [scaling.folded_into(network) for network in networks]


def shifted(networks: list[Network], shift: Array) -> list[Network]:
    return [[*hidden, replace(last, bias=last.bias + shift)] for *hidden, last in networks]


def _on_device(networks: list[Network], task: FitTask, monitor: Monitor) -> Callable[[Iterable[Array]], Array] | None:
    if task.device == "cpu":
        return None
    from fitd_workers.trainers.gradient.engines.cuda.answers import answers_on

    return partial(answers_on, task.device, networks, task.data.target.head, poll=monitor.poll)


def _check_given_weights(spec: JobSpec, data: EncodedData) -> None:
    init, width = spec.model.init, data.encoder.width
    if isinstance(init, GivenInit) and len(init.layers[0].weight[0]) != width:
        inputs = listed((one.name for one in data.encoder.inputs()), 20)
        message = f"model.init.layers.0.weight must have a column for each of the {width} inputs: {inputs}."
        raise JobFailure(message, code="invalid_spec")


def structure(model: ModelSpec, network: Network) -> ModelSpec:
    if model.blend:  # Folding it in has widened the layers.
        model = model.changed(
            layers=[one.changed(units=len(has.bias)) for one, has in zip(model.layers, network[:-1], strict=True)]
        )
    # Given weights can be megabytes, which each load of the model would parse.
    return model.without("init") if isinstance(model.init, GivenInit) else model


def _blended(networks: list[Network], task: FitTask, monitor: Monitor) -> tuple[list[Network], list[float]]:
    """The blend folded into plain networks, which cost no more to serve, and the networks' and the ridge's shares."""
    spec, data, outputs = task.spec, task.data, len(task.data.target.outputs())
    parts: list[Predictor] = [DenseNetworks(networks)]
    if outputs <= MOST_LINEAR_OUTPUTS:
        rows = data.scaled_parts["train"].sample(MOST_CELLS // data.encoder.width, spec.seed).whole(monitor)
        parts.append(DenseNetworks([[ridge(data, spec, replace(rows, x=rows.x[:, unbinned(data.encoder)]), monitor)]]))
    if not (shares := task.tuned and task.tuned.blend_shares):
        most = MOST_CELLS // max(data.encoder.width, 2 * outputs * len(networks))
        rows = data.parts["validation"].sample(most, spec.seed).whole(monitor)
        answers = [np.array(part.outputs(rows.x)) for part in parts]
        shares = best_shares(answers, _USUAL_SHARES[: len(parts)], rows, spec, data.target.head)
    used = 2 if sum(shares[1:]) else 1
    folded = Blend(parts[:used], shares[:used]).as_networks()
    assert folded is not None  # `model.blend` is refused for other layers than ReLUs.
    return folded, shares
