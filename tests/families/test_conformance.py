"""One suite of checks for every registered family, predictor and encoding. A new one needs only its sample here."""

from dataclasses import replace

import numpy as np
import pytest

from fitd.encoding.encoder import ENCODINGS
from fitd.encoding.picture.encoding import Picture
from fitd.encoding.text.encoding import Text
from fitd.errors import InvalidInput
from fitd.exports import export
from fitd.families.blend import Blend
from fitd.families.conv.network import ConvNetworks
from fitd.families.registry import FAMILIES, PREDICTORS, cost_of
from fitd.model import archive
from fitd.model.importance import importance
from tests.exports.samples import run_onnx
from tests.in_process import Local
from tests.unwatched import Unwatched

RANDOM, ROWS = np.random.default_rng(0), 240
SIGNAL = RANDOM.normal(size=ROWS)


def with_gaps(cells):
    return [None if row % 17 == 3 else cell for row, cell in enumerate(cells)]


# A column for each kind of encoding, which tells something of SIGNAL.
FEATURES = {
    "number": with_gaps((SIGNAL + RANDOM.normal(size=ROWS) / 3).tolist()),
    "category": with_gaps(np.array(["low", "mid", "high"])[np.digitize(SIGNAL, [-0.5, 0.5])].tolist()),
    "date": with_gaps((np.datetime64("2020-01-01T00:00:00") + (SIGNAL * 3e7).astype("m8[s]")).astype(str).tolist()),
    "array": with_gaps((SIGNAL[:, None, None] + RANDOM.normal(size=(ROWS, 2, 2))).tolist()),
}
TARGETS = {
    "regression": 3 * SIGNAL + 10,
    "classification": np.where(SIGNAL + RANDOM.normal(size=ROWS) / 2 > 0, "a", "b"),
}
ASKED = [{name: cells[row] for name, cells in FEATURES.items()} for row in range(25)]

GRADIENT = {"hyperparameters": {"epochs": 30, "learning_rate": 0.02}}
# The ways to train each family.
RECIPES = {
    "linear_regression": [{}, GRADIENT],
    "logistic_regression": [{}, GRADIENT],
    "softmax_regression": [{}, GRADIENT],
    "mlp": [
        {"model": {"layers": [{"units": 6, "activation": "tanh"}], "ensemble": 2}, **GRADIENT},
        {"model": {"layers": [{"units": 6}], "blend": True}, "preprocessing": {"bins": 4, "guided": True}, **GRADIENT},
    ],
    "cnn": [
        {
            "model": {"convolutions": [{"channels": 4, "pool": True}]},
            "hyperparameters": {"epochs": 14, "learning_rate": 0.02},
        }
    ],
    "trees": [{"model": {"trees": {"rounds": 50, "learning_rate": 0.1}}}],
    "blend": [{"model": {"layers": [{"units": 6}], "ensemble": 3, "trees": {"rounds": 40}}, **GRADIENT}],
}
ONLY_KINDS = {"cnn": ["array"]}  # of the families that refuse the others
JOBS = [
    pytest.param(
        {**recipe, "target": task, "model": {**recipe.get("model", {}), "type": name}}, id=f"{name}-{task}-{at}"
    )
    for name, family in FAMILIES.items()
    for task in ([family.task] if family.task else TARGETS)
    for at, recipe in enumerate(RECIPES[name] if name not in ("text", "picture") else [])  # tested apart
]
# Text and pictures have no ONNX, and what only supplements another encoding has its own tests.
KINDS = [
    kind.model_fields["kind"].default for kind in ENCODINGS if kind not in (Text, Picture) and not kind.supplements
]


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    return Local.of(tmp_path_factory.mktemp("conformance"), **FEATURES, **TARGETS)


def kinds_of(job):
    return ONLY_KINDS.get(job["model"]["type"], KINDS)


def numbers(prediction):
    return prediction.predictions if prediction.classes is None else prediction.probabilities


def check_model(model):
    batch = model.predict_rows(ASKED)
    alone = np.concatenate([numbers(model.predict_rows([row])) for row in ASKED])
    assert np.isfinite(alone).all()
    np.testing.assert_allclose(alone, numbers(batch), rtol=1e-4, atol=1e-6)
    np.testing.assert_array_equal(alone, numbers(model.predict(model.parser.parse(ASKED), apart=True)))

    columns = model.parser.parse(ASKED[2:4])
    for why in model.explainer.explain(columns, model.predict(columns), len(KINDS)):
        assert {one["feature"] for one in why["contributions"]} == set(model.spec.features)
        assert why["rest"] == pytest.approx(0, abs=1e-4)

    stored = archive.dump(model)
    imported = archive.load_foreign(stored)
    assert archive.dump(imported) == stored
    np.testing.assert_array_equal(numbers(imported.predict_rows(ASKED)), numbers(batch))

    np.testing.assert_allclose(run_onnx(export(model, "onnx"), ASKED)[-1], numbers(batch), rtol=1e-4, atol=1e-5)
    assert not model.predict_rows(model.info().example["rows"]).warnings


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("job", JOBS)
def test_it_learns_predicts_and_survives_the_archive_and_onnx(local, job, kind):
    if kind not in kinds_of(job):
        with pytest.raises(InvalidInput, match=job["model"]["type"]):
            local.resolve(**job, features=[kind])
        return
    result = local.train(**job, features=[kind], split={"validation": 0.2, "test": 0.3})
    model = result.model
    assert {one.kind for one in model.encoder.encodings} == {kind}
    assert len(model.encoder.inputs()) == model.encoder.width
    assert result.metrics.test.loss < 0.9 * result.metrics.baseline.loss
    check_model(model)


@pytest.mark.parametrize("job", [job for job in JOBS if job.values[0]["model"]["type"] not in ONLY_KINDS])
def test_it_learns_from_text_and_trusts_it_no_more_than_it_deserves(tmp_path, job):
    """Each sentence has words that only one other has, by which a linear model can remember its target."""
    moods = np.array(["awful", "poor", "fine", "great"])[np.digitize(SIGNAL, [-0.7, 0, 0.7])]
    rare = np.random.default_rng(0).permuted(np.tile(np.arange(ROWS) // 2, (6, 1)), axis=1).T + 1000 * np.arange(6)
    texts = [f"it was {mood} " + " ".join(f"w{one}" for one in some) for mood, some in zip(moods, rare, strict=True)]
    job = {**job, "preprocessing": {**job.get("preprocessing", {}), "text": "ngrams"}}
    if "epochs" in job.get("hyperparameters", {}):  # A single weight may have far to go.
        job["hyperparameters"] = {**job["hyperparameters"], "epochs": 100}
    local = Local.of(tmp_path, text=texts, **TARGETS)
    result = local.train(**job, features=["text"], split={"validation": 0.2, "test": 0.3})
    assert result.metrics.test.loss < 0.8 * result.metrics.baseline.loss


class Snapshots(Unwatched):
    def __init__(self):
        super().__init__()
        self.taken = []

    def poll(self, snapshot=None):
        if snapshot:
            self.taken.append(snapshot())


@pytest.mark.parametrize("job", JOBS)
def test_a_resumed_job_gives_the_same_model(local, job):
    job = {**job, "features": kinds_of(job), "split": {"validation": 0.2, "folds": 2}, "refit": True}
    unbroken = local.train(**job, monitor=(monitor := Snapshots()))
    check_model(unbroken.model)
    for share in (0.1, 0.5, 0.9):
        resumed = local.train(**job, checkpoint=monitor.taken[int(share * len(monitor.taken))])
        assert resumed.outcome.model == unbroken.outcome.model


@pytest.mark.parametrize("job", JOBS)
def test_a_resolved_spec_resolves_to_itself_and_has_a_cost(local, job):
    spec, _ = local.resolve(**job, features=kinds_of(job))
    assert local.resolve(**spec.document())[0].document() == spec.document()
    assert cost_of(spec, local.dataset).memory_bytes > 0


@pytest.mark.parametrize("task", TARGETS)
def test_a_blend_of_predictors_is_their_weighted_sum_and_a_predictor_too(local, task):
    first, second = (
        local.train(task, features=KINDS, model={"type": "mlp", **model}, **GRADIENT).model
        for model in (RECIPES["mlp"][0]["model"], {"layers": [{"units": 3, "activation": "gelu"}]})
    )
    blend = Blend([first.predictor, Blend([second.predictor], [0.5])], [0.7, 0.6])
    assert {blend.kind, first.predictor.kind, ConvNetworks.kind, "trees"} == PREDICTORS.keys()
    x = first.encoder.encode(first.parser.parse(ASKED), np.float32)
    expected = 0.7 * np.array(first.predictor.outputs(x)) + 0.3 * np.array(second.predictor.outputs(x))
    np.testing.assert_allclose(blend.outputs(x), expected, atol=1e-6)
    check_model(model := replace(first, predictor=blend))
    for refused in (model.weights, lambda: export(model, "npz")):
        with pytest.raises(InvalidInput, match="dense layers"):
            refused()


def test_the_shortcut_of_dense_networks_gives_the_importance_that_any_predictor_would(local):
    model = local.train("regression", features=KINDS, model={"type": "mlp"}, **GRADIENT).model
    quick, plain = (
        {one.name: one.importance for one in importance(each, local.dataset, local.table).features}
        for each in (model, replace(model, predictor=Blend([model.predictor], [1.0])))
    )
    assert quick == pytest.approx(plain, abs=1e-4)
