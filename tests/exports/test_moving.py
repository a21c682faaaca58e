"""The `fitd` format: a whole model moves between services, and any other file is refused."""

import copy
import io
import json
import pickle
import zipfile

import numpy as np
import orjson
import pytest
import safetensors.numpy

from fitd import exports
from fitd.errors import InvalidInput
from fitd.model import archive
from tests.exports.samples import BRIEF, FEATURES, asked_rows, export, onnx_session
from tests.exports.test_onnx import RICH, SMALL
from tests.service import Service, problem, reply


@pytest.fixture(scope="module")
def jobs(fitd, mixed):
    network = {"model": SMALL | {"ensemble": 2}, "hyperparameters": BRIEF, "preprocessing": RICH, "threshold": 0.3}
    return {
        "classes": fitd.train(mixed, "sold", features=FEATURES, **network),
        "amounts": fitd.train(mixed, "price", features=FEATURES, model={"type": "linear_regression"}),
    }


def post(service, content):
    return service.http.post("/v1/models", files={"file": ("model.fitd", content)})


def rewritten(content, change, members=()):
    """`change` edits the description and the tensors in place."""
    with zipfile.ZipFile(io.BytesIO(content)) as source:
        files = {name: source.read(name) for name in source.namelist()} | dict(members)
    description, tensors = json.loads(files["model.json"]), safetensors.numpy.load(files["weights.safetensors"])
    change(description, tensors)
    files |= {"model.json": json.dumps(description), "weights.safetensors": safetensors.numpy.save(tensors)}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as result:
        for name, data in files.items():
            result.writestr(name, data)
    return buffer.getvalue()


def test_a_model_moves_whole_to_another_service(fitd, jobs, tmp_path):
    with Service(tmp_path, "--workers", "0") as other:
        for kind, job in jobs.items():
            moved = {"model": reply(post(other, export(fitd, job, "fitd")), 201)["id"]}
            options = {"interval": 0.8} if kind == "amounts" else {}
            assert other.predict(moved, asked_rows(), **options) == fitd.predict(job, asked_rows(), **options) | moved
            here, there = fitd.get(f"/v1/models/{job['model']}"), other.get(f"/v1/models/{moved['model']}")
            for field in ("task", "target", "features", "classes", "threshold", "metrics", "example"):
                assert here[field] == there[field]
            for format in ("fitd", "onnx"):
                assert export(other, moved, format) == export(fitd, job, format)
        coefficients = fitd.get(f"/v1/models/{job['model']}/coefficients")
        assert other.get(f"/v1/models/{moved['model']}/coefficients") == coefficients


def test_cut_and_foreign_files_are_refused(fitd, jobs):
    whole, arrays = export(fitd, jobs["amounts"], "fitd"), io.BytesIO()
    np.savez(arrays, x=np.zeros(3))
    foreign = [b"", b"a,b\n1,2\n", pickle.dumps({"a": 1}), arrays.getvalue(), export(fitd, jobs["amounts"], "onnx")]
    for content in [*foreign, whole[:100], whole[: len(whole) // 2], whole[:-10], whole[100:]]:
        assert "not a fitd model, or is damaged" in problem(post(fitd, content))


def test_a_newer_format_asks_for_an_upgrade(fitd, jobs):
    newer = rewritten(export(fitd, jobs["amounts"], "fitd"), lambda description, _: description.update(format=99))
    assert "upgrade fitd" in problem(post(fitd, newer))


def test_a_changed_byte_is_refused_or_changes_nothing(fitd, jobs):
    whole = export(fitd, jobs["amounts"], "fitd")
    for at in [*range(60), *range(60, len(whole), 211), *range(len(whole) - 230, len(whole))]:
        damaged = whole[:at] + bytes([whole[at] ^ 0x21]) + whole[at + 1 :]
        try:
            model = archive.load_foreign(damaged)
        except InvalidInput:
            continue
        assert archive.dump(model) == whole, at


TENSOR_CHANGES = {
    "a layer lacks its bias": lambda tensors: tensors.pop("1.1.bias"),
    "an input too few": lambda tensors: tensors.update({"0.0.weight": tensors["0.0.weight"][:, 1:].copy()}),
    "layers that do not meet": lambda tensors: tensors.update({"1.1.weight": tensors["1.1.weight"][:, 1:].copy()}),
    "not finite": lambda tensors: tensors.update({"0.1.bias": tensors["0.1.bias"] * np.nan}),
    "mixed precision": lambda tensors: tensors.update({"1.1.bias": tensors["1.1.bias"].astype(np.float64)}),
    "hidden layers in float64": lambda tensors: tensors.update({k: v.astype(np.float64) for k, v in tensors.items()}),
    "no network": lambda tensors: [tensors.pop(name) for name in list(tensors) if name != "calibration"],
    "a layer too many": lambda tensors: tensors.update({"0.2.weight": np.eye(2, dtype=np.float32)}),
}


@pytest.mark.parametrize("name", TENSOR_CHANGES)
def test_weights_that_do_not_fit_are_refused(fitd, jobs, name):
    content = rewritten(export(fitd, jobs["classes"], "fitd"), lambda _, tensors: TENSOR_CHANGES[name](tensors))
    assert "is damaged" in problem(post(fitd, content))


def edits(node, trail=()):
    """Each place in a document, with values that do not belong there."""
    if isinstance(node, dict):
        for key, child in node.items():
            yield from edits(child, (*trail, key))
    elif isinstance(node, list):
        yield from ((trail, value) for value in ([], node[:-1], node + node[-1:], node[::-1]))
        for index, child in enumerate(node[: 20 if len(trail) == 1 else 1]):
            yield from edits(child, (*trail, index))
    elif isinstance(node, bool):
        yield trail, not node
    elif isinstance(node, str):
        yield from ((trail, value) for value in ("other", "size", "category", "datetime", "softmax", "values"))
    else:
        yield from ((trail, value) for value in (None, 0, -1, 5, float("nan")))


@pytest.mark.parametrize("kind", ["classes", "amounts"])
def test_an_inconsistent_description_is_refused_or_makes_a_sound_model(fitd, jobs, kind):
    whole, rows, refused = export(fitd, jobs[kind], "fitd"), asked_rows()[:3], 0
    original = archive.load(whole).description.model_dump(mode="json", exclude={"metrics", "spec"})
    places = {}  # The encodings of dates repeat one another, and so do the columns of `trained_on`.
    for trail, value in edits(original):
        owner = original[trail[0]][trail[1]].get("name") if len(trail) > 2 and trail[0] == "encodings" else trail[1:2]
        owner = None if trail[0] == "trained_on" else owner
        places.setdefault(
            (trail[0], owner, trail[2:], repr(value) if not isinstance(value, list) else len(value)), (trail, value)
        )
    chosen = [one for one in places.values() if "reading" not in one[0]]
    for trail, value in chosen:

        def change(description, _, trail=trail, value=value):
            for key in trail[:-1]:
                description = description[key]
            description[trail[-1]] = copy.deepcopy(value)

        try:
            model = archive.load(archive.dump(archive.load_foreign(rewritten(whole, change))))
        except InvalidInput:
            refused += 1
            continue
        try:
            answer = model.predict_rows(rows, interval=0.5 if kind == "amounts" else None)
        except InvalidInput:
            continue
        assert b"null" not in orjson.dumps(answer.reply("m") | {"warnings": []}, option=orjson.OPT_SERIALIZE_NUMPY), (
            trail
        )
        content = exports.export(model, "onnx")
        if trail[0] != "encodings" or not isinstance(value, int):
            onnx_session(content)
    assert refused > len(chosen) / 2


@pytest.mark.parametrize(
    "structure",
    [[], {}, {"kind": "forest"}, {"kind": "blend", "parts": [], "shares": []}]
    + [{"kind": "dense", "activations": one} for one in (None, [], ["relu"], ["cube", "identity"], [[], {}], "ab")],
)
def test_a_predictor_that_does_not_match_its_weights_is_refused(fitd, jobs, structure):
    content = rewritten(
        export(fitd, jobs["classes"], "fitd"), lambda *_: None, {"predictor.json": json.dumps(structure)}
    )
    assert "is damaged" in problem(post(fitd, content))
