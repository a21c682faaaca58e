"""A job from rows to a model, against scikit-learn and closed forms."""

import json

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

from fitd.errors import InvalidInput, JobFailure
from fitd.model.evaluation import evaluate
from fitd.model.importance import importance
from tests.in_process import NO_SPLIT, Local
from tests.unwatched import Unwatched

LINEAR, LOGISTIC = {"type": "linear_regression"}, {"type": "logistic_regression"}
MLP = {"type": "mlp", "layers": [{"units": 16, "dropout": 0.1}]}
QUICK = {"epochs": 20, "learning_rate": 0.01}
RANDOM = np.random.default_rng(0)
A, B, IDLE, NOISE = RANDOM.normal(size=(4, 1200))
PLANE = 100 + 3 * A - B + NOISE
CHURN = np.where(2 * A + NOISE > 2, "left", "stayed")


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    return Local.of(tmp_path_factory.mktemp("plane"), a=A, b=B, idle=IDLE, y=PLANE)


@pytest.fixture(scope="module")
def churn(tmp_path_factory):
    return Local.of(tmp_path_factory.mktemp("churn"), a=A, b=B, y=CHURN)


def test_coefficients_use_all_rows_while_metrics_come_from_held_out_ones(plane):
    result, reference = plane.train(model=LINEAR), LinearRegression().fit(np.c_[A, B, IDLE], PLANE)
    np.testing.assert_allclose(list(result.estimates().values()), [reference.intercept_, *reference.coef_])
    assert [part.rows for part in (result.metrics.train, result.metrics.validation, result.metrics.test)] == [
        960,
        120,
        120,
    ]
    assert result.model.coefficients().rows_used == 1200
    assert result.metrics.baseline.rmse > 2.5 * result.metrics.test.rmse
    assert result.warnings == {}


def test_no_statistic_comes_from_held_out_rows(tmp_path):
    parts = ["train"] * 4 + ["test"] * 2
    local = Local.of(
        tmp_path, a=[1.5, 2.5, 3.5, None, 1e6, 1e6], c=list("ppqqrr"), split=parts, y=[1.5, 2, 4, 3, 1e9, 0]
    )
    description = local.train(model=MLP, hyperparameters={"epochs": 1}).model.description
    number, category = description.encodings
    assert (number.fill, number.centre, category.levels, description.target.centre) == (2.5, 2.5, ["p", "q"], [2.625])


def test_row_weights_count_as_in_scikit_learn_and_zero_drops_the_row(tmp_path):
    weight = np.abs(B) * (A > -1)
    result = Local.of(tmp_path, a=A, w=weight, y=PLANE).train(model=LINEAR, sample_weight="w")
    reference = LinearRegression().fit(A[:, None], PLANE, sample_weight=weight)
    assert result.estimates() == pytest.approx({"intercept": reference.intercept_, "a": reference.coef_[0]})
    assert f"{(weight == 0).sum()} rows" in result.warnings["rows_dropped"]


def test_balanced_classes_count_as_in_scikit_learn_and_the_positive_class_sets_the_signs(churn):
    result = churn.train(model=LOGISTIC, hyperparameters={"class_weight": "balanced"}, positive_class="left")
    reference = LogisticRegression(C=np.inf, class_weight="balanced", tol=1e-10).fit(np.c_[A, B], CHURN == "left")
    np.testing.assert_allclose(
        list(result.estimates().values()), [*reference.intercept_, *reference.coef_[0]], atol=1e-4
    )
    prediction = result.predict({"a": 3, "b": 0})
    assert (prediction.predictions, prediction.probabilities[0, 0] > 0.9) == (["left"], True)
    assert result.metrics.test.positive_class == "left"
    assert "class_weight_shifts_probabilities" in result.warnings


def test_a_chosen_threshold_is_stored_and_a_request_can_override_it(churn):
    result = churn.train(model=LOGISTIC, positive_class="left", threshold="best_f1", split={"validation": 0.4})
    plain = churn.train(model=LOGISTIC, positive_class="left", split={"validation": 0.4})
    threshold, rows = result.outcome.info.threshold, [{"a": a, "b": 0} for a in np.linspace(0, 2, 200).tolist()]
    assert threshold != 0.5
    assert result.metrics.validation.f1 >= plain.metrics.validation.f1
    assert result.predict(*rows).predictions == plain.predict(*rows, threshold=threshold).predictions


def test_categories_are_coded_against_their_first_level(tmp_path):
    local = Local.of(tmp_path, floor=[2, 10, 30] * 9, y=[5.5, 7.5, 4.5] * 9)
    result = local.train(model=LINEAR, types={"floor": "category"})
    assert result.estimates() == pytest.approx({"intercept": 5.5, "floor=10": 2, "floor=30": -1})
    assert result.model.coefficients().references == {"floor": 2}
    assert result.predict({"floor": "10"}).predictions == pytest.approx([7.5])
    without = local.train(model=LINEAR | {"bias": False}, types={"floor": "category"})
    assert without.estimates() == pytest.approx({"floor=2": 5.5, "floor=10": 7.5, "floor=30": 4.5})


def test_several_log_targets_come_back_in_their_own_units(tmp_path):
    local = Local.of(tmp_path, a=A, p=np.exp(2 + A), q=np.exp(-A))
    result = local.train(["p", "q"], model=LINEAR, preprocessing={"target_transform": "log"})
    np.testing.assert_allclose(result.predict({"a": 1}).predictions, [[np.exp(3), np.exp(-1)]])
    assert result.metrics.test.targets["q"].rmse < 1e-9


def test_rows_with_gaps_are_imputed_or_dropped_and_counted(tmp_path):
    local = Local.of(tmp_path, a=[None] * 10 + A[10:].tolist(), y=[*PLANE[:-3].tolist(), None, None, None])
    imputed, dropped = (local.train(model=LINEAR, preprocessing={"missing": way}) for way in ("impute", "drop"))
    assert (imputed.model.coefficients().rows_used, imputed.model.coefficients().rows_imputed) == (1197, 10)
    assert (dropped.model.coefficients().rows_used, dropped.model.coefficients().rows_imputed) == (1187, 0)
    assert "3 of 1,200" in imputed.warnings["rows_without_target"]


@pytest.mark.parametrize("model", [LINEAR, MLP])
def test_intervals_cover_new_rows(plane, model):
    a, b, idle, noise = np.random.default_rng(1).normal(size=(4, 4000))
    result = plane.train(model=model, split={"validation": 0.2, "test": 0.4}, refit=True)
    answer, truth = result.model.predict({"a": a, "b": b, "idle": idle}, interval=0.8), 100 + 3 * a - b + noise
    assert np.mean((answer.lower <= truth) & (truth <= answer.upper)) == pytest.approx(0.8, abs=0.04)


def test_an_interval_that_the_held_out_rows_cannot_support_is_refused(plane):
    with pytest.raises(InvalidInput, match="needs 999 held-out rows and this model has 240"):
        plane.train(model=LINEAR).predict({"a": 0, "b": 0, "idle": 0}, interval=0.999)


def test_importance_is_the_rise_in_error_over_all_exchanges_of_held_out_values(tmp_path):
    columns, held = {"a": A, "b": B, "idle": IDLE}, slice(400, None)
    local = Local.of(tmp_path, **columns, split=["train"] * 400 + ["test"] * 800, y=PLANE)
    result = local.train(model=LINEAR, refit=False)
    found = importance(result.model, local.dataset, local.table)
    error, expected = (result.model.predict(columns).predictions - PLANE)[held], {}
    for name, values in columns.items():
        term = result.estimates()[name] * values[held]
        expected[name] = np.sqrt(np.mean((error - term + term[:, None]) ** 2)) - np.sqrt(np.mean(error**2))
    assert {one.name: one.importance for one in found.features} == pytest.approx(expected, rel=0.03, abs=0.01)
    assert ([one.name for one in found.features], found.held_out) == (["a", "b", "idle"], True)


def test_evaluation_counts_a_class_that_the_model_never_met_as_wrong(churn, tmp_path):
    later = Local.of(tmp_path, b=[0.5] * 4, a=[5.5, -5.5, -5.5, 0.5], y=["left", "stayed", "paused", None])
    scores = evaluate(churn.train(model=LOGISTIC).model, later.dataset, later.table)
    assert (scores.rows, scores.confusion_matrix) == (3, [[1, 0, 0], [0, 1, 0], [0, 1, 0]])


def test_cross_validation_finds_nothing_in_noise(tmp_path):
    noise = np.random.default_rng(0).normal(size=(40, 120))
    local = Local.of(tmp_path, **{f"x{index}": row for index, row in enumerate(noise)}, y=["a", "b"] * 60)
    metrics = local.train(model=MLP, hyperparameters=QUICK | {"epochs": 100}, split={"folds": 4}).metrics
    assert metrics.train.accuracy > 0.95
    assert len(metrics.cross_validation["accuracy"].folds) == 4
    assert metrics.cross_validation["accuracy"].mean < 0.65


def test_a_continued_model_starts_where_its_parent_ended(plane, tmp_path):
    parent = plane.train(model=MLP, hyperparameters=QUICK)
    later = Local.of(tmp_path, idle=IDLE, b=B, a=A + 1, y=PLANE + 3)
    child = later.train(
        parent=parent, model={"init": {"model": "m"}}, hyperparameters={"epochs": 1, "learning_rate": 1e-9}
    )
    row = {"a": 1, "b": 2, "idle": 0}
    assert child.model.description.encodings == parent.model.description.encodings
    assert child.predict(row).predictions == pytest.approx(parent.predict(row).predictions, rel=1e-5)
    with pytest.raises(InvalidInput, match="keeps its units"):
        later.resolve(parent=parent, model={"init": {"model": "m"}, "layers": [{"units": 3}]})


def test_a_continued_model_refuses_a_new_class(churn, tmp_path):
    later = Local.of(tmp_path, a=A, b=B, y=np.where(A > 0, "stayed", "paused"))
    with pytest.raises((JobFailure, InvalidInput), match="paused"):
        later.train(parent=churn.train(model=LOGISTIC), model={"init": {"model": "m"}})


def test_the_trace_names_rows_by_their_place_in_the_dataset(tmp_path):
    local = Local.of(tmp_path, a=[1.5, 2.5, 3.5, 9.5], y=[None, 1.5, None, 2.25])
    options = {"batch_size": 1, "shuffle": False, "trace_steps": 3, "epochs": 2}
    result = local.train(model=LINEAR, hyperparameters=options, split=NO_SPLIT)
    assert [step["rows"] for step in json.loads(result.artifacts["trace"])["steps"]] == [[1], [3], [1]]


class Hoarder(Unwatched):
    """Keeps every checkpoint, with the history up to it."""

    def __init__(self):
        super().__init__()
        self.checkpoints = []

    def poll(self, snapshot=None):
        if snapshot is not None:
            self.checkpoints.append((snapshot(), len(self.history)))


def test_a_job_resumes_to_the_same_result_from_within_any_of_its_fits(churn):
    spec = {"model": MLP, "hyperparameters": {"epochs": 3, "trace_steps": 2}, "split": {"folds": 2}, "refit": True}
    hoarder = Hoarder()
    unbroken = churn.train(monitor=hoarder, **spec)
    assert len(hoarder.checkpoints) > 12
    for checkpoint, reported in hoarder.checkpoints:
        resumed = churn.train(checkpoint=checkpoint, **spec)
        assert (resumed.outcome.model, resumed.artifacts) == (unbroken.outcome.model, unbroken.artifacts)
        assert [one.train_loss for one in resumed.history] == [one.train_loss for one in unbroken.history[reported:]]


def test_a_table_too_large_to_hold_gives_the_same_model(plane, monkeypatch):
    held = plane.train(model=LINEAR).estimates()
    monkeypatch.setattr("fitd.sampling.rows._CACHED_CELLS", 1)
    monkeypatch.setattr("fitd.encoding.encoder._CHUNK_CELLS", 1)
    monkeypatch.setattr("fitd_workers.training.examples.HELD_BYTES", 1)
    assert plane.train(model=LINEAR).estimates() == pytest.approx(held, rel=1e-10)


@pytest.mark.parametrize("rows", [2, 3, 4, 5, 9])
@pytest.mark.parametrize("spec", [{}, {"model": LINEAR}, {"model": MLP}, {"task": "classification"}])
def test_a_handful_of_rows_trains_with_the_default_split(tmp_path, rows, spec):
    local = Local.of(tmp_path, a=A[:rows], y=np.arange(rows) % 2 if "task" in spec else PLANE[:rows])
    assert local.train(**{"task": "regression"} | spec).metrics.train.rows >= max(2, rows - 2)


def test_a_wide_job_can_be_stopped_between_features(tmp_path):
    class Counting(Unwatched):
        polls = 0

        def poll(self, snapshot=None):
            self.polls += 1

    wide, monitor = Local.of(tmp_path, y=B[:20], **{f"x{at}": np.roll(A, at)[:20] for at in range(200)}), Counting()
    wide.train(model=LINEAR, hyperparameters={"epochs": 1}, monitor=monitor)
    assert monitor.polls > 200


def test_given_weights_are_not_stored_twice(plane):
    result = plane.train(
        features=["a"], model=LINEAR | {"init": {"layers": [{"weight": [[1]]}]}}, hyperparameters=QUICK
    )
    assert result.model.spec.model.init is None
