"""The blend that `auto` makes of a table: its folds, its members and its options."""

import numpy as np
import pytest

from fitd.encoding.base import Rows
from fitd.errors import InvalidInput
from fitd.families.dense.network import DenseNetworks
from fitd.specs.job import JobSpec
from fitd_workers.trainers.gradient.loop import train
from fitd_workers.trainers.gradient.workload import Folds
from fitd_workers.training.data import Assignment, TrainingData
from tests.in_process import NO_SPLIT, Local
from tests.unwatched import Unwatched

RANDOM, ROWS = np.random.default_rng(0), 900
A, B, NOISE = RANDOM.normal(size=(3, ROWS)).round(3)
GROUP = RANDOM.integers(0, 90, ROWS)
PART = np.array(["train"] * 7 + ["validation", "validation", "test"])[np.arange(ROWS) % 10]
QUICK = {"effort": "quick", "features": ["a", "b"]}


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    targets = {"y": 3.0 * ((A > 0) == (B > 0.5)) + np.sin(A) + NOISE / 5, "line": A - B + NOISE / 1000, "noise": NOISE}
    return Local.of(tmp_path_factory.mktemp("blend"), a=A, b=B, group=GROUP, part=PART, **targets)


def bag_of(local, **spec):
    data = TrainingData(Assignment(local.resolve(features=["a", "b"], **spec)[0], local.dataset, local.table))
    data.encoders.monitor = Unwatched()
    return data.encode(data.holdout.parts).bag


@pytest.mark.parametrize("options", [{"batch_size": 16}, {"batch_size": "full"}, {"batch_size": 1, "shuffle": False}])
@pytest.mark.parametrize("engine", ["kernel", "torch"])
def test_a_network_never_sees_the_rows_of_its_fold(engine, options):
    model = {"type": "mlp", "layers": [{"units": 4}], "ensemble": 2}
    spec = JobSpec(dataset="d", target="y", model=model, hyperparameters={"epochs": 2, **options}, engine=engine)
    x, fold = np.column_stack([A, B])[:60].astype(np.float32), np.arange(60) % 3

    def weights(changed_fold):
        rows = Rows(x, x[:, :1] + 5 * (fold == changed_fold)[:, None].astype(np.float32))
        folds = Folds(fold != np.arange(2)[:, None], fold[fold < 2])
        fit = train(spec, "values", 1, rows, rows[fold < 2], Unwatched(), folds=folds)
        return [network[0].weight.tobytes() for network in fit.networks]

    assert [one == other for one, other in zip(weights(None), weights(0), strict=True)] == [True, False]


def test_folds_keep_keys_together_and_every_row_teaches(local):
    bag = bag_of(local, split={"key": "group"}, model={"ensemble": 9})
    groups = GROUP[bag.examples.labelled.positions]
    assert all(len(set(bag.fold[groups == one])) == 1 for one in set(groups))
    assert set(bag.fold) == set(range(9))
    assert (bag.teaching(9).sum(axis=0) == 8).all()


def test_validation_rows_that_the_dataset_names_never_teach(local):
    bag = bag_of(local, split={"column": "part"})
    assert set(PART[bag.examples.labelled.positions[bag.teaches]]) == {"train"}


def test_validation_scores_are_out_of_fold(local):
    options = {"model": {"layers": [{"units": 64}] * 2, "type": "blend", "ensemble": 4}}
    result = local.train("noise", **QUICK, **options, hyperparameters={"epochs": 60, "learning_rate": 0.02})
    assert result.metrics.validation.r2 < 0.03


def test_the_members_are_shown_and_one_that_adds_nothing_is_dropped(local):
    small = {"model": {"type": "blend", "layers": [{"units": 8}], "ensemble": 3}, "hyperparameters": {"epochs": 20}}
    stepped, straight = local.train("y", **QUICK, **small), local.train("line", **QUICK)
    for result in (stepped, straight):
        assert sum(one.share for one in result.metrics.members) == pytest.approx(1)
    members = {one.name: one for one in stepped.metrics.members}
    assert members["trees"].share > 0.1 > members["linear"].share
    assert members["trees"].loss < members["linear"].loss / 4
    assert stepped.model.weights().trees.trees
    assert {one.name: one.share for one in straight.metrics.members}["trees"] == 0
    assert isinstance(straight.model.predictor, DenseNetworks)


@pytest.mark.parametrize("target", ["y", "line"])
def test_its_spec_repeats_it_and_its_model_goes_on(local, target):
    parent, row = local.train(target, **QUICK), {"a": 1, "b": 1}
    assert local.train(**parent.spec.document()).outcome.model == parent.outcome.model
    child = local.train(
        target, parent=parent, model={"type": "mlp", "init": {"model": "m"}}, hyperparameters={"epochs": 2}
    )
    assert child.predict(row).predictions == pytest.approx(parent.predict(row).predictions, abs=0.3)


def test_without_held_out_rows_the_folds_still_size_its_intervals(local):
    answer = local.train(**QUICK, split=NO_SPLIT).model.predict({"a": A, "b": B}, interval=0.9)
    assert 0.3 < np.median(answer.upper - answer.lower) / 2 < 0.8


def test_more_effort_plans_more_work(local):
    quick, standard, best = (local.resolve(effort=one)[0] for one in ("quick", "standard", "best"))
    assert quick.model.ensemble < standard.model.ensemble < best.model.ensemble
    assert standard.document() == local.resolve()[0].document() == local.resolve(model={"type": "blend"})[0].document()
    with pytest.raises(InvalidInput, match=r"^effort: "):
        local.resolve(effort="best", hyperparameters={"epochs": 3})


def test_max_seconds_still_gives_a_model_of_the_members_that_had_time(local):
    result = local.train(features=["a", "b"], max_seconds=1e-6)
    assert result.outcome.stopped_by == "max_seconds"
    assert result.metrics.test.r2 > 0.4
