"""Columns of many levels, and whole numbers that are codes."""

import numpy as np
import pytest

from fitd.exports import export
from fitd.model import archive
from tests.exports.samples import run_onnx
from tests.in_process import Local

RANDOM, ROWS, LEVELS = np.random.default_rng(0), 3000, 400
CODES = RANDOM.choice(np.arange(10_000, 99_999), LEVELS, replace=False)
WHICH, OTHER = RANDOM.integers(0, LEVELS, (2, ROWS))
EFFECTS, AREA, NOISE = RANDOM.normal(0, 30, LEVELS), RANDOM.uniform(40, 120, ROWS).round(1), RANDOM.normal(size=ROWS)
TREES = {"model": {"type": "trees"}, "split": {"random": True}}


def with_effects(result):
    return [one.name for one in result.model.encoder.encodings if one.kind == "effects"]


@pytest.mark.parametrize("spec", [TREES, {"effort": "quick"}], ids=["trees", "auto"])
@pytest.mark.parametrize("spell", ["item {}".format, int], ids=["text", "numbers"])
def test_hundreds_of_levels_are_learned_and_travel(tmp_path, spell, spec):
    levels = [spell(one) for one in CODES]
    cells = [levels[one] for one in WHICH]
    result = Local.of(tmp_path, a=cells, area=AREA, y=EFFECTS[WHICH] + AREA + 10 * NOISE).train(**spec)
    known = [{"a": levels[one], "area": 80} for one in np.unique(WHICH)]
    answer = result.model.predict_rows(known)
    assert np.sqrt(np.mean((answer.predictions - EFFECTS[np.unique(WHICH)] - 80) ** 2)) < 8
    assert "categories_pooled" not in result.warnings
    # The scores are those of new rows, though the validation rows went into the effects.
    assert result.metrics.validation.rmse == pytest.approx(result.metrics.test.rmse, rel=0.2)

    rows = [*known[:20], {"a": spell(50_001), "area": 80}, {"a": None, "area": 80}]
    imported = archive.load_foreign(result.outcome.model)
    np.testing.assert_allclose(
        run_onnx(export(imported, "onnx"), rows)[-1], imported.predict_rows(rows).predictions, 1e-4
    )
    unseen = [one.code for one in result.model.predict_rows(rows[-2:-1]).warnings]
    assert unseen == ["unseen_category"] * (spell is not int)


def test_levels_that_mean_nothing_and_amounts_get_no_effects(tmp_path):
    age, label = RANDOM.integers(0, 300, ROWS), [f"n{one}" for one in OTHER]
    local = Local.of(tmp_path, age=age, code=CODES[WHICH], label=label, y=np.sin(age / 12) + age / 50 + NOISE / 3)
    assert with_effects(local.train(**TREES)) == []


def test_two_columns_share_out_what_they_explain_in_classes(tmp_path):
    score = (EFFECTS[WHICH] + EFFECTS[::-1][OTHER]) / 30
    result = Local.of(
        tmp_path, a=CODES[WHICH], b=OTHER, y=np.array(list("lmh"))[np.digitize(score, [-0.7, 0.7])]
    ).train(**TREES)
    assert with_effects(result) == ["a", "b"]
    assert result.metrics.test.accuracy > 0.65


def test_copies_of_a_row_are_no_evidence_of_an_effect(tmp_path):
    rows = np.repeat(np.arange(LEVELS), 3)
    local = Local.of(tmp_path, a=CODES[rows], area=AREA[rows], y=NOISE[rows])
    assert with_effects(local.train(model={"type": "trees"}, split={"group_copies": True})) == []


def test_a_key_that_sets_the_price_is_scored_on_new_keys_and_served_on_known_ones(tmp_path):
    local = Local.of(tmp_path, a=[f"item {one}" for one in WHICH], area=AREA, y=EFFECTS[WHICH] + NOISE)
    result = local.train(features=["a", "area"], split={"key": "a"}, refit=True, effort="quick")
    assert result.metrics.test.r2 < 0.1
    served = result.predict(*({"a": f"item {one}", "area": 80} for one in WHICH[:300])).predictions
    assert np.abs(served - EFFECTS[WHICH[:300]]).mean() < 3


def test_a_price_list_of_many_cases_is_learned_whole(tmp_path):
    case = np.tile(RANDOM.choice(100 * 100, 150, replace=False), 10)
    (product, size), price = np.divmod(case, 100), np.tile(EFFECTS[:150].round(1), 10)
    result = Local.of(tmp_path, a=[f"item {one}" for one in product], size=size, y=price).train(effort="quick")
    served = result.predict(*({"a": f"item {one}", "size": int(two)} for one, two in zip(product, size, strict=True)))
    assert result.spec.refit
    assert np.abs(served.predictions - price).mean() < 0.25 * price.std()
