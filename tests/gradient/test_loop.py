"""Schedules, stopping, starting weights and divergence."""

import math

import numpy as np
import pytest
import torch
from torch.optim import lr_scheduler

from fitd.errors import JobFailure
from fitd.metrics.loss import mean_loss
from fitd.specs.hyperparameters import Hyperparameters
from fitd_workers.trainers.gradient.dense import initial_parameters
from tests.gradient.cases import Reference, answer, case, flattened
from tests.unwatched import Unwatched

both_engines = pytest.mark.parametrize("engine", ["kernel", "torch"])
SCHEDULERS = {
    "step": lr_scheduler.StepLR,
    "exponential": lr_scheduler.ExponentialLR,
    "cosine": lambda optimizer, **options: lr_scheduler.CosineAnnealingLR(optimizer, **{"T_max": 20, **options}),
    "plateau": lr_scheduler.ReduceLROnPlateau,
    "one_cycle": lambda optimizer, **options: lr_scheduler.OneCycleLR(
        optimizer, 0.2, 80, cycle_momentum=False, **options
    ),
}


@both_engines
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("step", {"step_size": 3, "gamma": 0.5}),
        ("exponential", {"gamma": 0.9}),
        ("cosine", {}),
        ("cosine", {"T_max": 6, "eta_min": 0.01}),
        ("plateau", {"patience": 1, "factor": 0.5, "cooldown": 2, "threshold": 0.01, "min_lr": 0.02}),
        ("one_cycle", {}),
        ("one_cycle", {"anneal_strategy": "linear", "pct_start": 0.01, "div_factor": 4, "final_div_factor": 10}),
    ],
)
def test_schedules_match_torch(engine, kind, options):
    schedule = {"type": kind, **options}
    one = case(engine, held_out=30, optimizer="sgd", learning_rate=0.2, batch_size=16, epochs=20, schedule=schedule)
    fit, history = one.train()
    reference = Reference(one)
    scheduler = SCHEDULERS[kind](reference.optimizer, **options)
    for epoch, point in enumerate(history):
        assert point.learning_rate == pytest.approx(reference.optimizer.param_groups[0]["lr"], rel=1e-9, abs=1e-15)
        for batch in reference.batches(epoch):
            reference.differentiate(batch, 0)
            reference.optimizer.step()
            if kind == "one_cycle":
                scheduler.step()
        if kind != "one_cycle":
            scheduler.step(*[point.validation_loss] * (kind == "plateau"))
    assert len({point.learning_rate for point in history}) > 3
    np.testing.assert_allclose(flattened(fit.networks[0]), reference.parameters(), atol=1e-5)


@both_engines
@pytest.mark.parametrize("average", [0, 0.8])
def test_early_stopping_restores_the_best_epoch(engine, average):
    model = {"layers": [{"units": 64}], "ensemble": 2}
    options = {"learning_rate": 0.02, "epochs": 500, "average": average, "early_stopping": {"patience": 4}}
    one = case(engine, "sigmoid", held_out=80, model=model, data={"weighted": True}, **options)
    fit, history = one.train()
    losses, held_out = [point.validation_loss for point in history], one.validation
    assert (fit.stopped_by, fit.best_epoch) == ("early_stopping", np.argmin(losses) + 1)
    assert len(losses) == fit.best_epoch + 4
    served = mean_loss(
        Hyperparameters(loss="nll"), "sigmoid", answer(fit.networks, "sigmoid", held_out.x), held_out.y, held_out.weight
    )
    assert served == pytest.approx(min(losses), rel=1e-5)


@both_engines
def test_the_average_is_validated_and_kept_while_training_goes_on_from_the_raw_weights(engine):
    options = {
        "held_out": 40,
        "model": {"layers": [{"units": 8}], "ensemble": 2},
        "learning_rate": 0.05,
        "clip_norm": 1,
    }
    one = case(engine, epochs=8, average=0.5, **options)
    fit, history = one.train()
    average = 0
    for epoch, point in enumerate(history):
        raw, raw_history = case(engine, epochs=epoch + 1, **options).train()
        keep = min(0.5, epoch / (epoch + 4))
        average = keep * average + (1 - keep) * np.array([flattened(network) for network in raw.networks])
        predicted = answer([one.workload.network(flat) for flat in average], "values", one.validation.x)
        assert point.validation_loss == pytest.approx(np.mean((predicted - one.validation.y) ** 2), rel=1e-5)
        assert point.train_loss == raw_history[-1].train_loss
    np.testing.assert_allclose([flattened(network) for network in fit.networks], average, atol=1e-6)


def test_small_gains_use_up_patience_but_their_weights_are_kept():
    fit, history = case(held_out=30, epochs=50, early_stopping={"patience": 3, "min_delta": 10}).train()
    assert (fit.stopped_by, fit.best_epoch, len(history)) == ("early_stopping", 4, 4)


def test_tolerance_stops_at_the_first_small_change():
    fit, history = case(optimizer="sgd", learning_rate=0.1, epochs=1000, tolerance=1e-5).train()
    changes = np.abs(np.diff([point.train_loss for point in history]))
    assert fit.stopped_by == "tolerance"
    assert changes[-1] < 1e-5 <= changes[:-1].min()


@both_engines
def test_max_steps_reports_the_part_of_an_epoch(engine):
    fit, history = case(engine, batch_size=16, max_steps=6, trace_steps=100).train()
    trace = fit.trace
    assert (fit.stopped_by, len(history), len(trace)) == ("max_steps", 2, 6)
    assert history[1].train_loss == pytest.approx((trace[4].loss + trace[5].loss) / 2)
    assert sorted(row for step in trace[:4] for row in step.rows) == list(range(50))
    assert trace[0].rows != trace[4].rows


def test_max_seconds_ends_an_endless_run():
    fit, history = case(epochs=1_000_000).with_spec(max_seconds=0.05).train()
    assert fit.stopped_by == "max_seconds"
    assert 0.05 <= sum(point.seconds for point in history) + 1e-9 <= fit.seconds


@both_engines
def test_a_trace_shows_the_arithmetic(engine):
    model = {"init": {"layers": [{"weight": [[1, 1]], "bias": [1]}]}}
    one = case(engine, rows=2, inputs=2, model=model, optimizer="sgd", batch_size=1, shuffle=False, trace_steps=1)
    one.rows.x[0], one.rows.y[0] = (1, 2), 8
    (step,) = one.train()[0].trace
    assert (step.step, step.rows, step.outputs, step.loss) == (1, [0], [[4]], 16)
    assert flattened(step.gradients).tolist() == [-8, -16, -8]
    assert flattened(step.parameters) == pytest.approx([1.008, 1.016, 1.008])


@pytest.mark.parametrize(
    ("init", "fill", "has_bias"),
    [
        (None, lambda weight: torch.nn.init.kaiming_uniform_(weight, a=math.sqrt(5)), True),
        ("zeros", torch.nn.init.zeros_, False),
        ("uniform", lambda weight: weight.uniform_(-0.1, 0.1), True),
        ({"type": "uniform", "low": 1, "high": 3}, lambda weight: weight.uniform_(1, 3), True),
        ("normal", lambda weight: weight.normal_(0, 0.01), True),
        ({"type": "normal", "std": 2}, lambda weight: weight.normal_(0, 2), True),
        ("xavier_uniform", torch.nn.init.xavier_uniform_, False),
        ("kaiming_uniform", torch.nn.init.kaiming_uniform_, False),
        ("kaiming_normal", torch.nn.init.kaiming_normal_, False),
    ],
)
def test_starting_weights_are_distributed_as_in_torch(init, fill, has_bias):
    one = case(inputs=400, outputs=250, model={"init": init})
    (layer,) = one.workload.network(initial_parameters(one.workload, one.spec.model.init, None)[0])
    torch.manual_seed(0)
    expected, shares = fill(torch.empty(250, 400)).numpy(), [0.01, 0.2, 0.5, 0.8, 0.99]
    np.testing.assert_allclose(
        np.quantile(layer.weight, shares), np.quantile(expected, shares), atol=0.05 * expected.std()
    )
    assert layer.bias.std() == pytest.approx(expected.std() * has_bias, rel=0.2)


def test_a_continued_model_goes_on_where_it_stopped():
    options = {"model": {"layers": [{"units": 8}], "ensemble": 2}, "optimizer": "sgd", "shuffle": False}
    start = case(epochs=2, **options).train()[0].networks
    continued, unbroken = case(epochs=1, **options).train(start=start)[0], case(epochs=3, **options).train()[0]
    for got, expected in zip(continued.networks, unbroken.networks, strict=True):
        np.testing.assert_array_equal(flattened(got), flattened(expected))


@both_engines
@pytest.mark.parametrize(
    ("head", "outputs", "options"),
    [
        ("values", 1, {"learning_rate": 1e6}),
        ("values", 1, {"learning_rate": 1.0}),
        ("values", 1, {"learning_rate": 1e3, "batch_size": 1, "trace_steps": 30, "model": {"layers": [{"units": 8}]}}),
        ("softmax", 3, {"learning_rate": 1e9}),
    ],
)
def test_divergence_fails_early_and_names_the_rate(engine, head, outputs, options):
    monitor = Unwatched()
    with pytest.raises(JobFailure, match="lower learning_rate") as failure:
        case(engine, head, outputs, optimizer="sgd", epochs=100, **options).train(monitor)
    assert failure.value.code == "diverged"
    assert bool(failure.value.trace) == ("trace_steps" in options)
    assert len(monitor.history) < 30
    assert all(math.isfinite(point.train_loss) for point in monitor.history)


def test_weights_that_overflow_in_the_last_step_make_no_model():
    one = case(optimizer="sgd", learning_rate=1e30, epochs=1)
    one.rows.x[:] *= 1e10
    with pytest.raises(JobFailure, match="the weights"):
        one.train()


def test_large_targets_are_no_divergence():
    one = case(batch_size=1)
    one.rows.y[1:] *= 1e6
    assert one.train()[0].stopped_by == "epochs"
