"""The head on a picture's features, with the pretrained network and without, and when `auto` takes it."""

from base64 import b64encode
from datetime import UTC, datetime

import numpy as np
import pytest
from PIL import Image

from fitd.encoding.picture import features
from fitd.errors import InvalidInput, JobFailure
from fitd.exports import export
from fitd.model import archive
from fitd.model.importance import importance
from fitd.planning.resolve import resolve
from fitd.specs.dataset import Column, Dataset, Reading, ValueCount
from fitd.specs.job import JobSpec
from tests.data.files import npz, picture, upload_to, zipped
from tests.encoders import needs_encoder
from tests.in_process import Local

TESTED = {"test": 0.3}


def bar(random, is_standing, height=40, width=48):
    """Anywhere, in any colours, so that no one pixel tells which way it lies."""
    pixels = np.full((height, width, 3), random.integers(150, 256, 3), np.uint8)
    down, across = (24, 4) if is_standing else (4, 24)
    top, left = random.integers(height - down), random.integers(width - across)
    pixels[top : top + down, left : left + across] = random.integers(100, size=3)
    return pixels


def bars(rows, seed=0):
    random, stands = np.random.default_rng(seed), np.arange(rows) % 2 == 1
    return np.array([bar(random, one) for one in stands]), np.where(stands, "standing", "lying")


def local(folder, content):
    read = upload_to(folder, content)
    return Local(Dataset(id="ds_1", name=None, created_at=datetime.now(UTC), **dict(read.profile)), read.path)


def as_zip(pictures, labels):
    return zipped(
        {f"{label}/{at}.png": picture(one) for at, (one, label) in enumerate(zip(pictures, labels, strict=True))}
    )


def cell(pixels):
    return b64encode(picture(pixels)).decode()


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return local(tmp_path_factory.mktemp("bars"), as_zip(*bars(100)))


@pytest.fixture(scope="module")
def offline(data):
    return data.train("label", split=TESTED)


def test_without_a_network_auto_still_learns_and_says_so(data, offline):
    assert (offline.spec.model.type, offline.spec.preprocessing.pictures) == ("picture", "auto")
    assert "no_pretrained_encoder" in offline.warnings
    assert offline.metrics.test.accuracy > 0.95
    with pytest.raises(JobFailure, match="FITD_PICTURE_ENCODER"):
        data.train("label", preprocessing={"pictures": "pretrained"})


def check_whole(result, data):
    model, (pictures, labels) = result.model, bars(6, seed=1)
    together = model.predict_rows(list(map(cell, pictures)))
    assert together.predictions == labels.tolist()
    alone = [model.predict_rows([one.tolist()]).probabilities[0] for one in pictures]
    np.testing.assert_allclose(alone, together.probabilities, rtol=1e-5)
    moved = archive.load_foreign(archive.dump(model))
    np.testing.assert_array_equal(moved.predict_rows(list(map(cell, pictures))).probabilities, together.probabilities)
    assert not model.predict_rows(model.info().example["rows"]).warnings
    (only,) = importance(model, data.dataset, data.table).features
    assert (only.name, only.importance > 0.3) == ("image", True)
    for format, cause in (("onnx", "preprocessing.pictures"), ("keras", "raw pixels")):
        with pytest.raises(InvalidInput, match=cause):
            export(model, format)


def test_a_model_without_a_network_is_whole(data, offline):
    check_whole(offline, data)
    assert data.train(**offline.spec.document()).outcome.model == offline.outcome.model


def test_a_model_with_the_network_is_whole_and_embeds_once(tmp_path, monkeypatch):
    needs_encoder(monkeypatch, "picture")
    data, prepared, as_seen = local(tmp_path, as_zip(*bars(40))), [], features.as_seen
    monkeypatch.setattr(features, "as_seen", lambda one: prepared.append(one) or as_seen(one))
    result = data.train("label", split={"test": 0.25, "folds": 2}, refit=True)
    assert len(prepared) == 40
    assert result.model.encoder.networks[0].name == "facebook/dinov2-small"
    assert "no_pretrained_encoder" not in result.warnings
    check_whole(result, data)


@pytest.mark.parametrize(("down", "across"), [(16, 16), (13, 20), (32, 8)])
def test_the_embedding_is_what_transformers_computes(monkeypatch, down, across):
    import torch
    from sklearn.datasets import load_sample_image
    from transformers import AutoModel

    network = needs_encoder(monkeypatch, "picture")
    pixels = np.asarray(Image.fromarray(load_sample_image("flower.jpg")).resize((14 * across, 14 * down)))
    scaled = (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    with torch.inference_mode():
        model = AutoModel.from_pretrained(network.name, revision=network.revision, local_files_only=True)
        states = model(torch.tensor(scaled.transpose(2, 0, 1)[None], dtype=torch.float32)).last_hidden_state[0].numpy()
    top_right = states[1:].reshape(down, across, -1)[: (down + 1) // 2, across // 2 :]
    found = features.features([pixels], network)[0, features.width(None) :].reshape(features.VECTORS, -1)
    np.testing.assert_allclose(found[[0, 2, 6]], [states[0], top_right.max((0, 1)), top_right.min((0, 1))], atol=0.1)


@pytest.mark.parametrize(
    ("shape", "seen"), [((32, 32), (224, 224)), ((190, 256, 3), (196, 266)), ((1000, 8, 3), (728, 70))]
)
def test_the_network_sees_a_picture_in_its_own_proportions(shape, seen):
    assert features.as_seen(np.zeros(shape, np.uint8)).shape == (*seen, 3)


def test_edges_are_counted_by_their_direction_and_place():
    pixels = np.zeros((64, 64), np.uint8)
    pixels[:, 20:] = 255
    lying, standing = (features.features([one], None)[0, features.spans(None)["edges"]] for one in (pixels.T, pixels))
    assert {tuple(one) for one in np.argwhere(standing.reshape(8, 8, 8) > 0.01)} == {(row, 2, 0) for row in range(8)}
    assert {tuple(one) for one in np.argwhere(lying.reshape(8, 8, 8) > 0.01)} == {(2, at, 4) for at in range(8)}


def test_labels_that_pictures_do_not_tell_get_no_confidence(tmp_path):
    pictures, labels = bars(120)
    result = local(tmp_path, npz(x=pictures, y=np.random.default_rng(0).permutation(labels))).train(split=TESTED)
    assert result.metrics.test.log_loss < 0.8


@pytest.mark.parametrize("spell", [lambda x: x, lambda x: (x / 255).transpose(0, 3, 1, 2), lambda x: x[..., :1]])
def test_a_number_is_learnt_from_arrays_of_any_layout(tmp_path, spell):
    pictures, labels = bars(100)
    data = local(tmp_path, npz(x=spell(pictures), y=10.0 * (labels == "lying") + np.linspace(0, 1, 100)))
    result = data.train(split=TESTED, preprocessing={"pictures": "auto"}, task="regression")
    assert (result.spec.model.type, result.metrics.test.r2 > 0.6) == ("picture", True)


def test_pictures_join_other_columns_and_may_be_missing(tmp_path):
    (pictures, labels), size = bars(150), np.random.default_rng(0).normal(size=150)
    pictures = pictures.astype(np.float32)
    pictures[::15] = np.nan
    data = local(tmp_path, npz(x=pictures, size=size, y=size + 3 * (labels == "lying")))
    result = data.train(split=TESTED, model={"type": "linear_regression"}, preprocessing={"pictures": "auto"})
    assert result.metrics.test.r2 > 0.7
    assert result.estimates()["size"] == pytest.approx(1, abs=0.25)
    gap, lying, standing = result.predict(
        *({"x": one, "size": 0} for one in (None, *map(cell, bars(2)[0])))
    ).predictions
    assert standing < gap < lying


def test_one_picture_for_each_class_is_enough_to_answer(tmp_path):
    pictures = np.full((3, 20, 20, 3), 255 * np.eye(3)[:, None, None], np.uint8)
    result = local(tmp_path, as_zip(pictures, ["red", "green", "blue"])).train("label")
    assert result.predict(*map(cell, pictures)).predictions == ["red", "green", "blue"]


def test_the_head_learns_from_a_sample_of_very_many(data, monkeypatch):
    monkeypatch.setattr("fitd.encoding.picture.encoding.MOST_LEARNED_ROWS", 50)
    assert data.train("label", split=TESTED).metrics.test.accuracy > 0.9


def resolved(shape, rows=1000, white=255, **spec):
    classes = [ValueCount(value=name, count=rows // 2) for name in "ab"]
    columns = [
        Column(name="x", type="array", shape=shape, reading=Reading(white=white), missing=0, min=0, max=white or 9),
        Column(name="y", type="category", missing=0, distinct=2, values=classes),
    ]
    dataset = Dataset(id="ds_1", name=None, created_at=datetime.now(UTC), rows=rows, columns=columns, notes=[])
    found, _ = resolve(JobSpec(dataset="ds_1", target="y", **spec), dataset)
    assert resolve(JobSpec.model_validate(found.document()), dataset)[0].document() == found.document()
    return found.model.type, found.preprocessing.document().get("pictures")


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"shape": [194, 259, 3]}, ("picture", "auto")),
        ({"shape": [32, 32, 3], "rows": 50_000}, ("picture", "auto")),
        ({"shape": [48, 48]}, ("picture", "auto")),
        ({"shape": [48, 48], "rows": 30_000}, ("cnn", "pixels")),
        ({"shape": [28, 28], "rows": 70_000}, ("cnn", "pixels")),
        ({"shape": [28, 28], "white": 1, "effort": "quick"}, ("mlp", "pixels")),
        ({"shape": [28, 28], "preprocessing": {"pictures": "pretrained"}}, ("picture", "pretrained")),
        ({"shape": [64, 64, 3], "preprocessing": {"pictures": "pixels"}}, ("mlp", "pixels")),
        ({"shape": [64, 64, 3], "hyperparameters": {"epochs": 3}}, ("mlp", "pixels")),
        ({"shape": [64, 64, 3], "model": {"type": "cnn"}}, ("cnn", "pixels")),
        ({"shape": [64, 64, 3], "model": {"type": "mlp"}, "preprocessing": {"pictures": "auto"}}, ("mlp", "auto")),
        ({"shape": [200, 24], "white": 1}, ("mlp", "pixels")),
        ({"shape": [64, 64, 3], "white": None}, ("mlp", None)),
    ],
)
def test_what_auto_chooses(given, expected):
    assert resolved(**given) == expected


def test_a_pretrained_network_needs_pictures():
    with pytest.raises(InvalidInput, match="no feature holds pictures"):
        resolved([64, 64], white=None, preprocessing={"pictures": "pretrained"})
