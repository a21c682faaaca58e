"""`cnn` against torch's own modules, and what its pilot run decides."""

import io
import json
import zipfile
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file
from sklearn.datasets import load_digits
from torch import nn

from fitd.encoding.base import Rows
from fitd.errors import InvalidInput
from fitd.exports import export
from fitd.families.conv.architecture import Architecture
from fitd.families.conv.network import ConvNetworks
from fitd.model import archive
from fitd.model.importance import importance
from fitd.specs.hyperparameters import Hyperparameters
from fitd.specs.network import Convolution
from fitd_workers.trainers.gradient.conv import ConvWorkload, shifted
from fitd_workers.trainers.gradient.engines.torch.conv import ConvEngine
from fitd_workers.trainers.gradient.state import State
from tests.exports.samples import run_onnx
from tests.in_process import Local
from tests.unwatched import Unwatched

LAYERS = [{"channels": 8, "pool": True}, {"channels": 16, "pool": True}]
SMALL = {"type": "cnn", "convolutions": LAYERS}
BRIEF = {"epochs": 2, "precision": "float32"}


def workload_of(shape, rows=24, members=1, **settings):
    """With one shard a batch, as a plain batch norm has."""
    random = np.random.default_rng(0)
    x, y = random.normal(size=(rows, np.prod(shape))).astype(np.float32), random.integers(3, size=rows, dtype=np.int32)
    architecture = Architecture(shape, [Convolution(channels=4, pool=True), Convolution(channels=5)], 3)
    options = Hyperparameters(loss="cross_entropy", **settings)
    return ConvWorkload(members, "softmax", options, Rows(x, y), None, 8, 0, architecture)


def started(workload, device="cpu"):
    engine = ConvEngine(workload, Unwatched(), torch.device(device))
    engine.restore(State(workload.initial_parameters(), np.zeros(workload.members)))
    engine.reorder(np.tile(np.arange(len(workload.rows), dtype=np.int32), (workload.members, 1)))
    return closing(engine)


def as_modules(architecture, tensors):
    modules = []
    for depth, layer in enumerate(architecture.layers):
        convolution = nn.Conv2d(architecture.maps[depth][2], layer.channels, 3, padding=1, bias=False)
        convolution.weight.data = torch.tensor(tensors[f"{depth}.weight"]).permute(0, 3, 1, 2).contiguous()
        norm = nn.BatchNorm2d(layer.channels)
        norm.weight.requires_grad_(False)
        for name, tensor in (("bias", norm.bias), ("mean", norm.running_mean), ("variance", norm.running_var)):
            tensor.data = torch.tensor(tensors[f"{depth}.{name}"])
        modules += [convolution, *[nn.MaxPool2d(2, ceil_mode=True)] * layer.pool, norm, nn.ReLU()]
    head = nn.Linear(np.prod(architecture.maps[-1]), architecture.outputs)
    head.weight.data = torch.tensor(tensors["head.weight"]).permute(0, 3, 1, 2).flatten(1)
    head.bias.data = torch.tensor(tensors["head.bias"])
    return nn.Sequential(*modules, nn.Flatten(), head)


@pytest.mark.parametrize(
    ("shape", "to_channels_first"), [((7, 5), (0, 3, 1, 2)), ((6, 9, 3), (0, 3, 1, 2)), ((2, 5, 6), (0, 1, 2, 3))]
)
def test_steps_and_predictions_equal_those_of_torchs_modules(shape, to_channels_first):
    options = {"learning_rate": 0.05, "momentum": 0.9, "weight_decay": 0.01, "clip_norm": 2.0, "l2": 0.02, "l1": 0.001}
    workload = workload_of(shape, optimizer="sgd", **options)
    architecture, rows = workload.architecture, workload.rows
    x = torch.tensor(rows.x.reshape(-1, *(*shape, 1)[:3])).permute(to_channels_first)
    reference = as_modules(architecture, architecture.tensors(workload.initial_parameters()[0]))
    learned = [one for one in reference.parameters() if one.requires_grad]
    optimizer, total = torch.optim.SGD(learned, 0.05, 0.9, weight_decay=0.01), 0.0
    for some, y in zip(x.split(8), torch.tensor(rows.y).long().split(8), strict=True):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(reference(some), y)
        (loss + sum(0.01 * w.square().sum() + 0.001 * w.abs().sum() for w in learned if w.ndim > 1)).backward()
        nn.utils.clip_grad_norm_(learned, 2.0)
        optimizer.step()
        total += 8 * loss.item()
    with started(workload) as engine:
        engine.run(0, np.full(3, 0.05))
        tensors, outputs = architecture.tensors(engine.parameters()[0]), engine.outputs(rows.x)
        assert engine.losses()[0] == pytest.approx(total, rel=1e-5)
    trained = as_modules(architecture, tensors).eval()
    for ours, theirs in zip(trained.parameters(), reference.parameters(), strict=True):
        np.testing.assert_allclose(ours.detach(), theirs.detach(), atol=1e-5)
    np.testing.assert_allclose(outputs[0], trained(x).detach(), atol=1e-4)
    np.testing.assert_allclose(ConvNetworks(architecture, [tensors]).outputs(rows.x), outputs, atol=1e-4)


def test_a_step_keeps_its_tensors_on_the_device():
    """`meta` refuses to mix with the CPU, as a GPU does. It shows nothing else of one."""
    workload = replace(workload_of((6, 6), members=2, optimizer="sgd", l2=0.1, clip_norm=1.0), shift=1, flip="both")
    workload = replace(workload, rows=replace(workload.rows, weight=np.ones(24, np.float32)))
    with started(workload, "meta") as engine:
        engine.run(0, np.full(2, 0.01))
        engine.average(0.5)
        assert engine.learned.is_meta


def test_pictures_are_shifted_and_flipped_as_asked_and_the_last_steps_take_them_as_they_are():
    dot = np.zeros((500, 5, 7, 2))
    dot[:, 2, 3] = 1, 2
    moved = shifted(dot, 1, np.random.default_rng(0))
    assert {tuple(one) for one in np.argwhere(moved == 2)[:, 1:]} == {(y, x, 1) for y in (1, 2, 3) for x in (2, 3, 4)}

    workload, rows = replace(workload_of((4, 6), epochs=10), flip="horizontal"), np.arange(24)
    plain = workload.rows.x.reshape(24, 4, 6, 1).copy()
    pictures = workload.augmented(rows, 0, 0, 0)
    same, mirrored = ((pictures == one).all(axis=(1, 2, 3)) for one in (plain, plain[:, :, ::-1]))
    assert (same ^ mirrored).all()
    assert 4 < same.sum() < 20
    np.testing.assert_array_equal(workload.augmented(rows, 29, 0, 0), plain)


def stamped(stamps, labels, random):
    """Each label's stamp, anywhere on a noisy ground of 12 by 12."""
    pictures = random.integers(40, size=(len(labels), 12, 12))
    for picture, label, (y, x) in zip(pictures, labels, random.integers(2, 8, (len(labels), 2)), strict=True):
        picture[y : y + 3, x : x + 3] += 200 * np.array(stamps[label])
    return pictures


CROSS, RING, ARROW = (
    [[0, 1, 0], [1, 1, 1], [0, 1, 0]],
    [[1, 1, 1], [1, 0, 1], [1, 1, 1]],
    [[1, 0, 0], [1, 1, 1], [1, 0, 0]],
)


@pytest.mark.parametrize(
    ("stamps", "flip"),
    [
        ([CROSS, RING], "both"),
        ([ARROW, np.fliplr(ARROW)], "vertical"),  # Together they are symmetric, but a flip swaps their labels.
        ([CROSS, RING, np.transpose(ARROW), np.transpose(ARROW)[::-1]], "horizontal"),
    ],
)
def test_a_flip_is_chosen_only_if_it_keeps_the_label(tmp_path, stamps, flip):
    random = np.random.default_rng(0)
    labels = random.integers(len(stamps), size=800)
    local = Local.of(tmp_path, x=stamped(stamps, labels, random), y=labels.astype(str))
    result = local.train(model=SMALL, hyperparameters={"epochs": 14, "learning_rate": 0.01, "precision": "float32"})
    assert (result.model.spec.model.flip, result.model.spec.model.shift) == (flip, 1)
    assert result.metrics.test.accuracy > 0.95


def test_no_shift_is_chosen_where_a_pixel_decides_nor_anything_where_nothing_is_learned(tmp_path):
    random = np.random.default_rng(0)
    x, odd = random.integers(40, size=(600, 12, 12)), random.integers(2, size=600)
    x[np.arange(600), :, 4 + odd] = 255
    local = Local.of(tmp_path, x=x, odd=odd, noise=random.integers(2, size=600))
    job = {"features": ["x"], "model": SMALL, "hyperparameters": {"epochs": 10, "precision": "float32"}}
    placed, unlearned = (local.train(target, **job).model.spec.model for target in ("odd", "noise"))
    assert (placed.shift, placed.flip, unlearned.shift, unlearned.flip) == (0, "vertical", 0, "none")


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    found = load_digits()
    x, y = (found.images[:600, :, 1:] * 15).astype(int), found.target[:600]
    return Local.of(tmp_path_factory.mktemp("digits"), x=x, y=y, ink=x.sum(axis=(1, 2)) / 100)


@pytest.fixture(scope="module")
def trained(digits):
    return digits.train(features=["x"], model=SMALL, hyperparameters={"epochs": 16})


def test_digits_are_read_and_never_flipped(digits, trained):
    assert trained.metrics.test.accuracy > 0.93
    assert (trained.spec.model.flip, trained.model.info().augmentation.flip) == ("auto", "none")
    assert [point.epoch for point in trained.history] == list(range(1, 17))
    assert trained.history[-1].validation_loss == pytest.approx(trained.metrics.validation.loss, abs=0.02)
    (picture,) = importance(trained.model, digits.dataset, digits.table).features
    assert picture.importance > 1


class Interrupted(Unwatched):
    """Its cores come and go."""

    def __init__(self):
        super().__init__()
        self.snapshots, self.asked = [], 0

    def poll(self, snapshot=None):
        if snapshot:
            self.snapshots.append(snapshot())

    def threads(self):
        self.asked += 1
        return 1 + self.asked % 3


def test_neither_threads_nor_a_restart_change_the_model(digits):
    job = {
        "features": ["x"],
        "model": {**SMALL, "ensemble": 2, "shift": 1, "flip": "both"},
        "hyperparameters": {"epochs": 3, "average": 0.5, "early_stopping": {}, "class_weight": "balanced"},
    }
    unbroken = digits.train(**job, monitor=(monitor := Interrupted()))
    resumed = digits.train(**job, checkpoint=monitor.snapshots[len(monitor.snapshots) // 2])
    assert 0 < len(resumed.history) <= 3
    assert resumed.outcome.model == unbroken.outcome.model == digits.train(**job).outcome.model


def test_a_cancel_is_heard_within_a_step(digits):
    class Cancelled(Unwatched):
        began = False

        def poll(self, snapshot=None):
            if self.began and snapshot is None:
                raise InterruptedError
            self.began |= snapshot is not None

    with pytest.raises(InterruptedError):
        digits.train(
            features=["x"], model=SMALL, hyperparameters={"batch_size": "full"}, monitor=(monitor := Cancelled(2))
        )
    assert not monitor.history


def test_a_continued_model_starts_where_its_parent_ended(digits, trained):
    job = {"parent": trained, "model": {"init": {"model": "parent"}}}
    child = digits.train(**job, hyperparameters={"epochs": 1, "learning_rate": 1e-6})
    assert (child.spec.model.type, child.spec.model.flip) == ("cnn", "none")
    assert child.metrics.test.loss == pytest.approx(trained.metrics.test.loss, abs=0.03)
    with pytest.raises(InvalidInput, match=r"model\.convolutions"):
        digits.resolve(parent=trained, model={**job["model"], "convolutions": LAYERS[:1]})


def sequential(about, state):
    modules = []
    for depth, (activation, padding, pool) in enumerate(
        zip(*map(about.get, ("activations", "paddings", "pools")), strict=True)
    ):
        outputs, inputs, *kernel = state[f"{3 * depth}.weight"].shape
        modules += [
            nn.Conv2d(inputs, outputs, kernel, padding=padding),
            nn.ReLU() if activation == "relu" else nn.Identity(),
            nn.MaxPool2d(2, ceil_mode=True) if pool else nn.Identity(),
        ]
    network = nn.Sequential(*modules, nn.Flatten())
    network.load_state_dict(state)
    return network


@pytest.mark.parametrize("target", ["y", "ink"])
def test_every_export_gives_the_served_answers(digits, tmp_path, target):
    model = digits.train(target, features=["x"], model=SMALL, hyperparameters=BRIEF).model
    x = np.random.default_rng(0).integers(256, size=(5, 8, 7))
    served = model.predict_rows(rows := [{"x": one} for one in x.tolist()])
    wanted = served.probabilities if target == "y" else served.predictions[:, None]
    np.testing.assert_allclose(run_onnx(export(model, "onnx"), rows)[-1].reshape(5, -1), wanted, rtol=1e-4, atol=1e-5)

    (tmp_path / "m.safetensors").write_bytes(export(model, "safetensors"))
    about, state = (
        json.loads(safe_open(tmp_path / "m.safetensors", "pt").metadata()["fitd"]),
        load_file(tmp_path / "m.safetensors"),
    )
    assert about["picture"] == {"height": 8, "width": 7, "channels": 1}
    z = sequential(about, state)(torch.tensor(x[:, None]).float()).detach()
    np.testing.assert_allclose(z.softmax(1) if target == "y" else z, wanted, rtol=1e-3, atol=1e-5)
    assert {name: array.tolist() for name, array in np.load(io.BytesIO(export(model, "npz"))).items()} == {
        name: tensor.tolist() for name, tensor in state.items()
    }

    import keras  # once tests.exports.samples has named its backend

    (tmp_path / "m.keras").write_bytes(export(model, "keras"))
    answers = keras.saving.load_model(tmp_path / "m.keras").predict(x[..., None].astype(np.float32), verbose=0)
    np.testing.assert_allclose(answers, wanted, rtol=1e-3, atol=1e-5)


def test_its_listed_weights_compute_its_outputs(trained):
    (network,) = trained.model.weights().networks
    z = (x := torch.randn(3, 1, 8, 7, generator=torch.Generator().manual_seed(0)))
    for layer in network.layers:
        z = nn.functional.conv2d(z, torch.tensor(layer.weight), torch.tensor(layer.bias), padding=layer.padding)
        z = z.relu() if layer.activation == "relu" else z
        z = nn.functional.max_pool2d(z, 2, ceil_mode=True) if layer.pool else z
    np.testing.assert_allclose(z.flatten(1), trained.model.predictor.outputs(x.flatten(1).numpy())[0], atol=1e-4)


@pytest.mark.parametrize(
    "damage",
    [{"shape": [56]}, {"shape": [-8, -7]}, {"shape": [2, 28]}, {"shape": []}, {"layers": []}, {"layers": LAYERS[::-1]}],
)
def test_an_archive_whose_structure_does_not_fit_its_tensors_is_refused(trained, damage):
    with (
        zipfile.ZipFile(io.BytesIO(trained.outcome.model)) as whole,
        zipfile.ZipFile(file := io.BytesIO(), "w") as copy,
    ):
        for name in whole.namelist():
            content = whole.read(name)
            copy.writestr(name, json.dumps(json.loads(content) | damage) if name == "predictor.json" else content)
    with pytest.raises(InvalidInput, match="not a fitd model"):
        archive.load_foreign(file.getvalue())


@pytest.mark.parametrize(
    ("spec", "path"),
    [
        ({"features": ["ink"]}, "model.type"),
        ({"features": ["x", "ink"]}, "features"),
        ({"model": {"type": "cnn", "layers": [{"units": 4}]}}, "model.layers"),
        ({"model": {"type": "cnn", "init": "zeros"}}, "model.init"),
        ({"model": {"type": "cnn", "shift": 8}}, "model.shift"),
        ({"model": {"type": "mlp", "flip": "both"}}, "model.flip"),
        ({"model": {"type": "softmax_regression", "convolutions": LAYERS}}, "model.convolutions"),
        ({"hyperparameters": {"batch_size": 1}}, "hyperparameters.batch_size"),
        ({"hyperparameters": {"trace_steps": 1}}, "hyperparameters.trace_steps"),
        ({"engine": "kernel"}, "engine"),
    ],
)
def test_what_cannot_apply_is_refused_by_name(digits, spec, path):
    with pytest.raises(InvalidInput) as refusal:
        digits.resolve(**{"features": ["x"], "model": {"type": "cnn"}} | spec)
    assert ".".join(refusal.value.loc) == path


@pytest.mark.parametrize("shape", [(1, 1), (3, 40), (33, 17, 3), (3, 70, 64)])
def test_the_default_layers_suit_any_size(tmp_path, shape):
    x = np.random.default_rng(0).random((11, *shape)).round(2)  # With 9 training rows, a last batch has one.
    local = Local.of(tmp_path, x=x, y=np.linspace(0, 1, 11) ** 2)
    result = local.train(model={"type": "cnn"}, hyperparameters={"epochs": 1, "batch_size": 8}, refit=False)
    assert max(result.model.predictor.architecture.maps[-1][:2]) <= 4
    assert np.isfinite(result.predict({"x": x[0].tolist()}).predictions).all()


def test_a_sweep_over_families_leaves_out_what_does_not_apply_and_the_app_serves_a_cnn(fitd):
    found = load_digits()
    np.savez(file := io.BytesIO(), x=(found.images[:300] * 15).astype(np.uint8), y=found.target[:300])
    base = {"dataset": fitd.upload(file.getvalue(), "digits.npz")["id"], "target": "y"}
    base |= {"model": {"convolutions": LAYERS, "flip": "none"}, "hyperparameters": {"epochs": 3}}
    space = {"model.type": {"choice": ["cnn", "softmax_regression"]}}
    sweep = fitd.http.post(
        "/v1/sweeps", params={"wait": 200}, json={"base": base, "space": space, "prune": False}
    ).json()
    assert sweep["status"] == "succeeded"

    jobs = {trial["params"]["model.type"]: trial for trial in sweep["trials"]}
    assert [job["status"] for job in jobs.values()] == ["succeeded"] * 2
    assert len(fitd.predict(jobs["cnn"], [{"x": found.images[0].tolist()}])["probabilities"][0]) == 10
    assert fitd.get(f"/v1/models/{jobs['cnn']['model']}")["augmentation"] == {"shift": 0, "flip": "none"}
    (network,) = fitd.get(f"/v1/models/{jobs['cnn']['model']}/weights")["networks"]
    assert [np.shape(layer["weight"]) for layer in network["layers"]] == [(8, 1, 3, 3), (16, 8, 3, 3), (10, 16, 2, 2)]
