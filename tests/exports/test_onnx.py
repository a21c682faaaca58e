import io
import json

import numpy as np
import pytest

from tests.exports.samples import BRIEF, FEATURES, asked_rows, export, mixed_rows, onnx_session, run_onnx

ACTIVATIONS = ["relu", "leaky_relu", "sigmoid", "tanh", "gelu", "silu", "identity"]
DEEP = {"type": "mlp", "layers": [{"units": 6, "activation": name, "dropout": 0.1} for name in ACTIVATIONS]}
SMALL = {"type": "mlp", "layers": [{"units": 8}]}
RICH = {"scale": "robust", "clip": 3, "bins": 5, "missing": "indicate", "max_categories": 3}
JOBS = {
    "auto, classes": ("grade", {}),
    "auto, amounts": ("price", {}),
    "every activation": ("price", {"model": DEEP, "hyperparameters": BRIEF}),
    "every encoding": ("stars", {"model": SMALL | {"ensemble": 3}, "hyperparameters": BRIEF, "preprocessing": RICH}),
    "numbers as categories": (
        "rate",
        {"model": {"type": "softmax_regression"}, "types": {"floor": "category", "open": "category"}},
    ),
    "threshold": ("sold", {"model": {"type": "logistic_regression"}, "threshold": 0.9, "positive_class": False}),
    "threshold, two outputs": ("sold", {"model": SMALL, "hyperparameters": BRIEF, "threshold": "best_f1"}),
    "log": ("rent", {"model": {"type": "linear_regression"}, "preprocessing": {"target_transform": "log"}}),
    "several targets": (
        ["price", "rent"],
        {"model": SMALL, "hyperparameters": BRIEF, "preprocessing": {"target_transform": "log1p"}},
    ),
    "a list of one target": (["price"], {"model": {"type": "linear_regression", "bias": False}}),
    "output activation": ("rent", {"model": SMALL | {"output_activation": "silu"}, "hyperparameters": BRIEF}),
}


def assert_matches(fitd, job, rows):
    wanted, got = fitd.predict(job, rows), run_onnx(export(fitd, job, "onnx"), rows)
    tolerance = 1e-9 if job["engine"] == "exact" else 2e-5
    if "classes" in wanted:
        np.testing.assert_allclose(got[1], wanted["probabilities"], atol=tolerance, rtol=0)
        assert got[0].tolist() == wanted["predictions"]
    else:
        np.testing.assert_allclose(got[0], np.array(wanted["predictions"]), tolerance, tolerance, strict=True)
    return got


@pytest.mark.parametrize("name", JOBS)
def test_it_answers_as_the_service_does(fitd, mixed, name):
    target, spec = JOBS[name]
    predictions = assert_matches(fitd, fitd.train(mixed, target, features=FEATURES, **spec), asked_rows())[0]
    assert predictions.dtype == {"grade": object, "stars": np.int64, "sold": bool}.get(str(target), np.float64)


def test_it_declares_its_columns_and_classes_and_takes_no_rows(fitd, mixed):
    job = fitd.train(mixed, "sold", features=FEATURES, model={"type": "logistic_regression"}, threshold=0.3)
    content = export(fitd, job, "onnx")
    session = onnx_session(content)
    assert [(one.name, one.type, one.shape) for one in session.get_inputs()] == [
        (
            name,
            f"tensor({'string' if name in ('town', 'zip') else 'double'})",
            ["N", 2, 3][: 3 if name == "patch" else 1],
        )
        for name in FEATURES
    ]
    about = json.loads(session.get_modelmeta().custom_metadata_map["fitd"])
    assert about == {"target": "sold", "classes": [False, True], "positive_class": True, "threshold": 0.3}
    assert [output.shape for output in run_onnx(content, [])] == [(0,), (0, 2)]


def test_a_column_may_have_any_name(fitd):
    names = ["predictions", "predictions_", "probabilities", "constant_0", "Reshape_1", "N", "größe (m²)/a b:0"]
    values = np.random.default_rng(0).normal(size=(60, len(names)))
    rows = [dict(zip(names, row, strict=True)) | {"y": "ab"[index % 2]} for index, row in enumerate(values.tolist())]
    job = fitd.train(fitd.upload(rows), "y", model={"type": "logistic_regression"})
    assert_matches(fitd, job, rows)
    outputs = onnx_session(export(fitd, job, "onnx")).get_outputs()
    assert [one.name for one in outputs] == ["predictions__", "probabilities_"]


def test_large_offsets_survive(fitd):
    rows = [{"stamp": 1.7e12 + row["size"], "y": row["price"]} for row in mixed_rows()]
    assert_matches(fitd, fitd.train(fitd.upload(rows), "y", model=SMALL, hyperparameters=BRIEF), rows)


def test_the_datasets_own_missing_values_hold(fitd):
    rows = [{"a": -999 if index % 5 == 0 else index % 17, "b": "xy-"[index % 3], "y": index} for index in range(60)]
    text = "a,b,y\n" + "".join("{a},{b},{y}\n".format(**row) for row in rows)
    dataset = fitd.upload(text, missing_values=["-999", "-"])
    assert [column["missing"] for column in dataset["columns"]] == [12, 20, 0]
    assert_matches(fitd, fitd.train(dataset, "y", model={"type": "linear_regression"}), rows)


def test_a_category_without_inputs(fitd):
    rows = [{"a": index % 3, "same": "x", "y": index % 3 + index / 50} for index in range(30)]
    job = fitd.train(fitd.upload(rows), "y", features=["same", "a"], model={"type": "linear_regression"})
    assert_matches(fitd, job, [*rows, {"a": 1, "same": "new"}])


def test_pictures(fitd):
    pictures, buffer = np.random.default_rng(0).integers(0, 256, (80, 8, 8, 3), np.uint8), io.BytesIO()
    np.savez(buffer, x=pictures, y=np.arange(80) % 4)
    job = fitd.train(fitd.upload(buffer.getvalue(), "pictures.npz"), "y")
    assert_matches(fitd, job, [{"x": picture} for picture in pictures[:10].tolist()])
