"""Both engines against a plain torch loop in float64."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from fitd.families.dense import network
from fitd_workers.trainers.gradient import dropout
from fitd_workers.trainers.gradient.engines.cpu.layout import shards_and_chunk
from tests.gradient.cases import ACTIVATIONS, OPTIMIZERS, Reference, answer, case, flattened

ENGINES = ["kernel", "torch"]
widths = st.integers(1, 20) | st.integers(1, 300)
activations = st.sampled_from(list(ACTIVATIONS))


def sometimes(*values):
    return st.sampled_from([None, *values])


@st.composite
def cases(draw):
    head = draw(st.sampled_from(["values", "sigmoid", "softmax"]))
    layer = st.fixed_dictionaries({"units": widths, "activation": activations, "dropout": st.sampled_from([0, 0.3])})
    optimizer = draw(st.sampled_from(list(OPTIMIZERS)))
    momentum = draw(sometimes(0.9)) if optimizer == "sgd" else None
    options = {
        "momentum": momentum,
        "nesterov": momentum and draw(st.booleans()),
        "weight_decay": draw(sometimes(0.3)),
        "l1": draw(sometimes(0.01)),
        "l2": draw(sometimes(0.1)),
        "clip_norm": draw(sometimes(0.05, 100)),
    }
    batch = draw(st.sampled_from([1, 1, 2, 7, 16, 33, 64, 300, "full"]))
    return case(
        head=head,
        outputs=1 if head == "sigmoid" else draw(st.sampled_from([1, 1, 2, 3, 10, 17, 70])) + (head == "softmax"),
        rows=draw(st.integers(1, 600 if batch == "full" else 3 * batch)),
        inputs=draw(widths),
        model={
            "layers": draw(st.lists(layer, max_size=4)),
            "bias": draw(st.booleans()),
            "output_activation": draw(activations) if head == "values" else "identity",
        },
        data={"weighted": draw(st.booleans()), "density": draw(st.sampled_from([1, 1, 0.1]))},
        loss=draw(st.sampled_from(["mse", "mae", "huber", *["cross_entropy", "nll"] * (head != "values")])),
        optimizer=optimizer,
        learning_rate=0.003,
        batch_size=batch,
        shuffle=draw(st.booleans()),
        epochs=4,
        max_steps=4,
        trace_steps=4,
        **{name: value for name, value in options.items() if value is not None},
    )


def assert_steps_match_torch(one):
    trace, reference = one.train()[0].trace, Reference(one)
    assert len(trace) == 4
    for step, made in enumerate(trace):
        loss, gradient = reference.differentiate(made.rows, step)
        assert made.loss == pytest.approx(loss, rel=2e-5, abs=1e-6)
        np.testing.assert_allclose(flattened(made.gradients), gradient, atol=2e-5 * np.abs(gradient).max() + 1e-7)
        # Adaptive rules turn the rounding of a gradient near 0 into a whole step, so both apply the same one.
        reference.apply(made.gradients)
        errors = np.abs(flattened(made.parameters) - reference.parameters())
        assert np.count_nonzero(errors > 3e-7) <= len(errors) // 5000  # where weight decay cancels the gradient
        assert errors.max() < 1e-4
        reference.load(made.parameters)


@settings(max_examples=150)
@given(cases())
def test_kernel_steps_match_torch(one):
    assert_steps_match_torch(one)


@settings(max_examples=40)
@given(cases())
def test_torch_engine_steps_match_torch(one):
    assert_steps_match_torch(one.with_spec(engine="torch"))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("outputs", "batch", "layers"), [(1, 1, []), (3, 20, [{"units": 9, "dropout": 0.3}])])
@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie", "quantile"])
def test_each_loss_for_amounts_matches_torch(engine, loss, outputs, batch, layers):
    head, data = "values" if loss == "quantile" else "exp", {"weighted": True, "zeros": 0.3 * (loss != "gamma")}
    options = {
        "loss": loss,
        "tweedie_power": 1.3,
        "quantile": 0.8,
        "batch_size": batch,
        "max_steps": 4,
        "trace_steps": 4,
    }
    assert_steps_match_torch(case(engine, head, outputs, model={"layers": layers}, data=data, **options))


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize(
    ("head", "inputs", "bias"), [("values", 1, True), ("values", 40, False), ("sigmoid", 20, True)]
)
def test_one_neuron_learning_row_by_row_matches_torch(optimizer, head, inputs, bias):
    options = {"optimizer": optimizer, "batch_size": 1, "l1": 0.01, "weight_decay": 0.1, "trace_steps": 4}
    assert_steps_match_torch(
        case("kernel", head, inputs=inputs, model={"bias": bias}, data={"weighted": True}, max_steps=4, **options)
    )


@pytest.mark.parametrize(("inputs", "units", "batch"), [(32, 48, 32), (201, 130, 70), (97, 64, 256), (130, 300, 530)])
def test_mostly_zero_inputs_match_torch(inputs, units, batch):
    options = {"model": {"layers": [{"units": units}]}, "data": {"density": 0.1}, "epochs": 2, "trace_steps": 4}
    assert_steps_match_torch(case(rows=batch + 19, inputs=inputs, batch_size=batch, **options))


@pytest.mark.parametrize("clipping", [{}, {"clip_norm": 0.05}])
@pytest.mark.parametrize(("batch", "shards"), [(300, 2), (1700, 4), (9000, 8)])
def test_a_batch_summed_in_shards_matches_torch(batch, shards, clipping):
    model = {"layers": [{"units": 70, "activation": "tanh", "dropout": 0.3}]}
    options = {"batch_size": batch, "l1": 0.01, "l2": 0.1, "epochs": 2, "trace_steps": 4, **clipping}
    one = case(rows=batch + 19, inputs=40, model=model, data={"weighted": True}, **options)
    assert shards_and_chunk(one.workload)[0] == shards
    assert_steps_match_torch(one)


@settings(max_examples=60)
@given(cases())
def test_tracing_changes_nothing(one):
    plain = one.with_spec(hyperparameters=one.spec.hyperparameters.model_copy(update={"trace_steps": 0}))
    traced, untraced = (flattened(each.train()[0].networks[0]) for each in (one, plain))
    np.testing.assert_array_equal(traced, untraced)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_an_ensemble_is_its_members_trained_apart(engine, optimizer):
    model = {"layers": [{"units": 9, "activation": "gelu", "dropout": 0.2}], "ensemble": 3}
    one = case(engine, "softmax", 3, held_out=70, model=model, optimizer=optimizer, batch_size=16, clip_norm=0.3)
    fit, history = one.train()
    references = [Reference(one, member) for member in range(3)]
    losses = np.mean([reference.train() for reference in references], axis=0)
    np.testing.assert_allclose([point.train_loss for point in history], losses, rtol=1e-5)
    for trained, reference in zip(fit.networks, references, strict=True):
        np.testing.assert_allclose(flattened(trained), reference.parameters(), atol=1e-5)
    assert not np.allclose(references[0].parameters(), references[1].parameters(), atol=0.01)
    assert not np.array_equal(references[0].batches(0)[0], references[1].batches(0)[0])
    probabilities = answer(fit.networks, "softmax", one.validation.x)
    assert history[-1].validation_loss == pytest.approx(
        -np.log(probabilities[range(70), one.validation.y]).mean(), 1e-5
    )
    assert fit.engine == engine


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_match_torch_over_their_whole_range(name):
    magnitudes = np.concatenate([np.geomspace(1e-12, 1e4, 500), np.linspace(0, 12, 500)])
    z = np.concatenate([-magnitudes, magnitudes]).astype(np.float32)
    expected = ACTIVATIONS[name](torch.tensor(z).double()).numpy()
    np.testing.assert_allclose(network.ACTIVATIONS[name](z), expected, rtol=1e-6, atol=5e-7)

    model = {"output_activation": name, "init": {"layers": [{"weight": [[1]]}]}}
    one = case(rows=len(z), inputs=1, model=model, batch_size="full", epochs=1, trace_steps=1)
    one.rows.x[:, 0] = z
    trace = one.train()[0].trace
    np.testing.assert_allclose(np.ravel(trace[0].outputs), expected, rtol=1e-6, atol=0 if name == "tanh" else 5e-7)


def test_dropout_draws_are_even_and_independent():
    keys = dropout.draw(np.array([[5], [6]], np.int32), np.arange(20, dtype=np.int32)).reshape(-1, 1)
    kept = dropout.draw(keys, np.arange(2**15, dtype=np.int32)) >= dropout.threshold(0.3)
    np.testing.assert_allclose(kept.mean(axis=1), 0.7, atol=0.012)
    shifted = [np.roll(kept[0], shift) for shift in (1, 2, 3, 16, 64, 128, 256, 1024)]
    correlations = np.corrcoef([*kept, *shifted])
    assert np.abs(correlations - np.eye(len(correlations))).max() < 0.025


def test_bfloat16_runs_on_torch_and_stays_near_float32():
    model = {"layers": [{"units": 32}]}
    half, history = case("auto", model=model, precision="bfloat16").train()
    full, expected = case("auto", model=model).train()
    assert (half.engine, full.engine) == ("torch", "kernel")
    assert history[-1].train_loss == pytest.approx(expected[-1].train_loss, rel=0.01)
    assert history[-1].train_loss != pytest.approx(expected[-1].train_loss, rel=1e-6)
