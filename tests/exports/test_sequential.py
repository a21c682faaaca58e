import io
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
from scipy.special import expit, softmax

from tests.exports.samples import BRIEF, TOWNS, export, mixed_rows, run_keras, run_numpy, run_torch
from tests.exports.test_onnx import DEEP, SMALL
from tests.service import problem

PLAIN = ["size", "town", "gappy", "open", "patch"]
FORMATS = ["safetensors", "npz", "keras"]
JOBS = {
    "every activation": ("price", {"model": DEEP, "hyperparameters": BRIEF}),
    "several targets": (["price", "rent"], {"model": {"type": "linear_regression"}}),
    "missing flags": ("grade", {"model": SMALL, "hyperparameters": BRIEF, "preprocessing": {"missing": "indicate"}}),
    "one logit": ("sold", {"model": {"type": "logistic_regression"}, "positive_class": False, "threshold": 0.7}),
    "scaled after an activation": (
        "price",
        {
            "model": SMALL | {"output_activation": "tanh"},
            "hyperparameters": BRIEF,
            "preprocessing": {"scale_target": True},
        },
    ),
}


def unscaled(row, inputs, fill):
    """A row's inputs, worked out from their names alone."""
    for name, stand_in in zip(inputs, fill, strict=True):
        column = next(column for column in PLAIN if name.startswith(column))
        cell, rest = row[column], name.removeprefix(column)
        if cell is None:
            yield stand_in
        elif rest.startswith("["):
            yield np.ravel(cell)[int(rest[1:-1])]
        else:
            yield rest == f"={cell}" if rest else cell


@pytest.mark.parametrize("name", JOBS)
def test_numpy_torch_and_keras_answer_as_the_service_does(fitd, mixed, tmp_path, name):
    target, spec = JOBS[name]
    job, rows = fitd.train(mixed, target, features=PLAIN, **spec), mixed_rows(40, seed=1)
    assert {row["town"] for row in rows} <= {None, *TOWNS}
    for format in FORMATS:
        (tmp_path / f"model.{format}").write_bytes(export(fitd, job, format))
    npz, inputs = (tmp_path / "model.npz").read_bytes(), fitd.weights(job)["inputs"]
    about = run_numpy(npz, np.zeros((1, len(inputs))))[1]
    x = np.array([list(unscaled(row, inputs, about["fill"])) for row in rows], np.float64)
    by_torch, by_keras = run_torch(tmp_path / "model.safetensors", x), run_keras(tmp_path / "model.keras", x)
    assert about == by_torch[1] == by_keras[1]
    assert about["inputs"] == inputs
    assert set(np.load(io.BytesIO(npz))) == set(safetensors.numpy.load_file(tmp_path / "model.safetensors"))

    answer = fitd.predict(job, rows)
    wanted = np.array(answer.get("probabilities", answer["predictions"])).reshape(len(rows), -1)
    head = {"values": lambda z: z, "sigmoid": expit, "softmax": lambda z: softmax(z, axis=1)}[about["head"]]
    if about["head"] == "sigmoid":
        wanted = wanted[:, [about["classes"].index(about["positive_class"])]]
        assert (about["positive_class"], about["threshold"]) == (False, 0.7)
    for got in (head(run_numpy(npz, x)[0]), head(by_torch[0]), by_keras[0]):
        np.testing.assert_allclose(got, wanted, rtol=2e-5, atol=2e-5)


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"model": SMALL | {"ensemble": 2}}, "averages 2"),
        ({"preprocessing": {"clip": 3}}, "clips"),
        ({"preprocessing": {"bins": 4}}, "'size' in bins"),
        ({"preprocessing": {"target_transform": "log"}}, "logarithm"),
        ({"features": ["size", "when"]}, "date 'when'"),
    ],
)
def test_what_they_cannot_express_points_to_onnx(fitd, mixed, spec, cause):
    job = fitd.train(mixed, "price", **{"features": ["size"], "model": SMALL, "hyperparameters": BRIEF} | spec)
    for format in FORMATS:
        detail = problem(fitd.http.get(f"/v1/models/{job['model']}/export", params={"format": format}))
        assert cause in detail
        assert "format=onnx" in detail


@pytest.mark.parametrize(
    ("x_offset", "y_offset", "scale", "accurate"),
    [(2000, 1e4, "auto", True), (1.7e9, 0, "auto", False), (0, 1e10, "auto", False), (1.7e9, 0, "none", False)],
)
def test_what_float32_cannot_hold_points_to_onnx(fitd, x_offset, y_offset, scale, accurate):
    rows = [{"x": x_offset + row["size"], "y": y_offset + row["price"]} for row in mixed_rows()]
    options = {"scale": scale, "scale_target": scale == "auto"}
    job = fitd.train(fitd.upload(rows), "y", model={"type": "linear_regression"}, preprocessing=options)
    response = fitd.http.get(f"/v1/models/{job['model']}/export", params={"format": "npz"})
    if accurate:
        got = run_numpy(response.content, np.float32([[row["x"]] for row in rows]))[0]
        np.testing.assert_allclose(got[:, 0], fitd.predict(job, rows)["predictions"], atol=0.05, rtol=0)
    else:
        assert "too many digits; export it with format=onnx" in problem(response)


def test_the_names_of_very_many_inputs_travel_too(fitd):
    pictures, buffer = np.random.default_rng(0).integers(0, 256, (30, 64, 64), np.uint8), io.BytesIO()
    np.savez(buffer, x=pictures, y=np.arange(30) % 3)
    job = fitd.train(fitd.upload(buffer.getvalue(), "pictures.npz"), "y", model=SMALL, hyperparameters={"epochs": 1})
    logits, about = run_numpy(export(fitd, job, "npz"), pictures.reshape(30, -1))
    assert about["inputs"][-1] == "x[4095]"
    np.testing.assert_allclose(
        softmax(logits, axis=1), fitd.predict(job, pictures.tolist())["probabilities"], atol=1e-4
    )


def test_an_unknown_format_is_refused_with_the_known_ones(fitd):
    assert "'onnx'" in problem(fitd.http.get("/v1/models/any/export", params={"format": "pickle"}))


def test_the_server_starts_without_the_formats_libraries_and_writes_them_without_frameworks():
    script = """if True:
        import sys, typing, importlib, fitd_app.application, fitd.exports
        assert not {"onnx", "h5py"} & set(sys.modules)
        for format in typing.get_args(fitd.exports.Format):
            importlib.import_module(f"fitd.exports.{format}")
        assert not {"keras", "torch", "onnxruntime"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", script], check=True)
