"""With no split named, held-out rows are as new as tomorrow's; and data that only looks so is split at random."""

import numpy as np
import pytest

from fitd.errors import InvalidInput
from fitd.planning.resolve import resolve
from fitd.specs.job import JobSpec
from fitd_workers.training.data import Assignment, TrainingData
from tests.in_process import Local

ROWS = 600
LINEAR = {"model": {"type": "linear_regression"}}
RANDOM = np.random.default_rng(0)
X, Z, NOISE = RANDOM.normal(size=(3, ROWS)).round(3)
COUNT, SHUFFLE = np.arange(ROWS), RANDOM.permutation(ROWS)
SCATTERED = RANDOM.integers(0, 3000, ROWS)
WHO, FEW = COUNT // 5, COUNT // 50  # 120 and 12 groups
COIN = np.where(Z > 0, "yes", "no")


def dates(days):
    return (np.datetime64("2020-01-06") + np.asarray(days)).astype(str).tolist()


def named(prefix, numbers):
    return [f"{prefix}{number}" for number in numbers]


def choice(folder, columns, **spec):
    """The way of splitting with its column, and the columns in doubt."""
    data = Local.of(folder, **{"x": X, "y": X + NOISE} | columns)
    resolved, warnings = data.resolve(**spec)
    assert data.resolve(**resolved.document())[0].document() == resolved.document()
    method = resolved.split.method
    return {method: getattr(resolved.split, method)}, [one.column for one in warnings if one.code == "split_in_doubt"]


def holdout(data, **spec):
    return TrainingData(Assignment(data.resolve(**spec)[0], data.dataset, data.table)).holdout


DATED = {
    "daily": {"when": dates(COUNT)},
    "newest first": {"when": dates(np.sort(SCATTERED)[::-1])},
    "shop by shop": {"shop_id": FEW, "when": dates(COUNT % 50), "y": 100 * FEW + X, "area": Z[FEW]},
    "many shops, by month": {"shop": named("s", COUNT // 12), "when": dates(COUNT % 12 * 30), "y": COUNT // 12 + X},
    "roughly in order": {"when": dates(COUNT // 3 + RANDOM.integers(0, 9, ROWS))},
    "a shuffled calendar": {"when": dates(SHUFFLE // 3)},
    "shuffled working days": {"when": dates(SHUFFLE // 5 * 7 + SHUFFLE % 5)},
    "a few undated": {"when": [None if row % 40 == 39 else day for row, day in enumerate(dates(COUNT))]},
    "beside a birth date": {"born": dates(SCATTERED), "when": dates(COUNT)},
}


@pytest.mark.parametrize("columns", DATED.values(), ids=DATED)
def test_a_table_that_runs_along_a_date_is_ordered_by_it(tmp_path, columns):
    assert choice(tmp_path, columns)[0] == {"order_by": "when"}


@pytest.mark.parametrize("spec", [{}, {"features": ["x"]}, {"split": {"test": 0.2}}])
def test_years_order_rows_whether_or_not_they_are_a_feature(tmp_path, spec):
    assert choice(tmp_path, {"year": 1990 + COUNT % 30}, **spec) == ({"order_by": "year"}, [])


KEYED = {
    "a diagnosis": ("patient_id", {"patient_id": named("P", WHO), "y": COIN[WHO]}, {}),
    "shuffled numbers": ("subject", {"subject": WHO[SHUFFLE], "y": (Z[WHO] + NOISE / 5)[SHUFFLE]}, {}),
    "few speakers": ("speaker", {"speaker": named("s", FEW), "y": COIN[FEW]}, {}),
    "an unknown word": ("paciente", {"paciente": WHO, "x": X[WHO] + NOISE / 20, "y": Z[WHO] + NOISE / 9}, {}),
    "no feature": ("user_id", {"user_id": WHO}, {"exclude": ["user_id"]}),
    "dated visits": ("patient", {"patient": WHO, "when": dates(COUNT % 5 * 7), "y": Z[WHO] + NOISE / 9}, {}),
}


@pytest.mark.parametrize(("key", "columns", "spec"), KEYED.values(), ids=KEYED)
def test_a_repeating_key_is_split_by(tmp_path, key, columns, spec):
    assert choice(tmp_path, columns, **spec) == ({"key": key}, [])
    data = Local.of(tmp_path, **{"x": X, "y": X + NOISE} | columns)
    parts = [set(np.array(columns[key])[rows]) for rows in holdout(data, **spec).parts.filled().values()]
    assert (len(parts), sum(map(len, parts))) == (3, len(set(columns[key])))
    assert (data.resolve(**spec)[0].refit, key in data.resolve(**spec)[0].features) == (True, False)


UNSTRUCTURED = {
    "a birth date": ({"born": dates(SCATTERED), "y": SCATTERED + X}, []),
    "a date that tells nothing": ({"when": dates(SCATTERED)}, []),
    "hours of the day": ({"hour": COUNT % 24, "y": COUNT % 24 + X}, []),
    "a category that sets the target": ({"product": named("p", FEW), "y": 9 * Z[FEW] + X / 9}, []),
    "a dose with repeats": ({"dose": WHO, "y": WHO + X}, []),
    "an id that tells nothing": ({"store_id": FEW}, []),
    "the only feature": ({"x": [1] * ROWS, "user": named("u", WHO), "y": Z[WHO]}, []),
    "staff in the order of hiring": ({"hire_date": dates(np.sort(SCATTERED)), "y": X - COUNT / 99}, ["hire_date"]),
    "a drift in shuffled rows": ({"when": dates(SCATTERED), "y": SCATTERED / 999 + X}, ["when"]),
    "numbered weeks": ({"week": COUNT % 100, "y": COUNT % 100 / 20 + X}, ["week"]),
    "classes collected in turn": ({"when": dates(COUNT), "y": named("c", COUNT // 300)}, ["when"]),
    "twenty volunteers": ({"who": named("v", WHO % 20), "x": X[WHO % 20] + NOISE / 20, "y": Z[WHO % 20]}, ["who"]),
    "copies with a whole number": ({"area": 900 + WHO * 37 % 1000 * 3, "x": X[WHO], "y": Z[WHO]}, []),
    "an id that tells a little": ({"user_id": WHO, "y": Z[WHO] + NOISE}, ["user_id"]),
}


@pytest.mark.parametrize(("columns", "doubted"), UNSTRUCTURED.values(), ids=UNSTRUCTURED)
def test_other_tables_are_split_at_random_and_a_doubt_is_named(tmp_path, columns, doubted):
    assert choice(tmp_path, columns) == ({"group_copies": True}, doubted)


def test_random_undoes_every_choice(tmp_path):
    for columns in (DATED["daily"], KEYED["a diagnosis"][1], {"split": np.resize(["train", "test"], ROWS)}):
        assert choice(tmp_path, columns, split={"random": True}) == ({"random": True}, [])
    with pytest.raises(InvalidInput, match="by order_by or by random, not both"):
        choice(tmp_path, DATED["daily"], split={"random": True, "order_by": "when"})


def test_the_latest_rows_score_a_model_and_the_served_one_has_learned_them(tmp_path):
    result = Local.of(tmp_path, **DATED["a few undated"], x=X, y=X + 5.0 * (COUNT >= 540)).train(**LINEAR)
    assert result.metrics.test.rmse > 4
    assert result.model.coefficients().rows_used == ROWS
    assert result.outcome.info.summary.startswith("Scored on the latest 60 rows by 'when'")


@pytest.mark.parametrize(
    ("split", "follows"), [({}, False), ({"validation_rows": "latest"}, True), ({"test": 0}, True)]
)
def test_rows_that_stop_training_come_from_all_of_the_past(tmp_path, split, follows):
    parts = holdout(Local.of(tmp_path, **DATED["daily"], x=X, y=Z), split={"order_by": "when"} | split).parts
    assert (parts.validation.min() > parts.train.max()) == follows
    assert max(parts.validation.max(), parts.train.max()) < parts.test.min(initial=ROWS)


ORIGINAL = SHUFFLE // 4
OVERSAMPLED = np.where(COUNT < 400, COUNT, 400 + COUNT % 10)
COPIED = {
    "copies": (ORIGINAL, {"x": X[ORIGINAL], "z": NOISE[ORIGINAL], "y": COIN[ORIGINAL], "id": COUNT}),
    "measured again": (ORIGINAL, {"x": X[ORIGINAL], "z": NOISE[ORIGINAL], "y": Z}),
    "oversampled": (OVERSAMPLED, {"a": X[OVERSAMPLED], "b": Z[OVERSAMPLED], "c": NOISE[OVERSAMPLED], "y": COUNT < 400}),
    "arrays": (ORIGINAL, {"pixels": RANDOM.random((ROWS, 16))[ORIGINAL], "y": COIN[ORIGINAL]}),
}


@pytest.mark.parametrize(("original", "columns"), COPIED.values(), ids=COPIED)
def test_copies_stay_on_one_side_of_every_part_and_fold(tmp_path, original, columns):
    found = holdout(Local.of(tmp_path, **columns), split={"folds": 3})
    for parts in (found.parts, *found.folds()):
        held = [set(original[rows]) for rows in parts.filled().values()]
        count = 3 if parts is found.parts else 2  # Within a fold, a blend needs no validation rows.
        assert (len(held), sum(map(len, held))) == (count, len(set.union(*held)))
    assert len(set(found.groups(found.parts.test))) == len(set(original[found.parts.test]))


NATURAL = {
    "coarse features": {"a": SHUFFLE % 4, "b": COUNT % 3, "y": COUNT % 3 == 0},
    "a price list": {"a": X[COUNT % 30], "b": Z[COUNT % 30], "c": NOISE[COUNT % 30], "y": COUNT % 30 * 1.5},
    "rows of zeros": {"a": X * (COUNT > 99), "b": Z * (COUNT > 99), "c": NOISE * (COUNT > 99), "y": COUNT > 99},
}


@pytest.mark.parametrize("columns", NATURAL.values(), ids=NATURAL)
def test_rows_that_repeat_by_nature_are_split_one_by_one(tmp_path, columns):
    data = Local.of(tmp_path, **columns)
    assert holdout(data).parts.test.tolist() == holdout(data, split={"random": True}).parts.test.tolist()


def test_the_summary_names_copies_only_where_there_are_some(tmp_path):
    copied, plain = Local.of(tmp_path, **COPIED["measured again"][1]), Local.of(tmp_path, x=X, y=Z)
    assert "with their copies" in copied.train(**LINEAR).outcome.info.summary
    assert "copies" not in plain.train(**LINEAR).outcome.info.summary


def test_a_spec_stored_before_copies_were_grouped_keeps_its_rows(tmp_path):
    data = Local.of(tmp_path, **COPIED["copies"][1])
    stored, _ = resolve(JobSpec(dataset="any", target="y", split={"validation": 0.1, "test": 0.1}), data.dataset)
    parts = TrainingData(Assignment(stored, data.dataset, data.table)).holdout.parts
    assert parts.test.tolist() == holdout(data, split={"random": True}).parts.test.tolist()


@pytest.mark.parametrize(("rows", "is_scored", "refits"), [(9, False, True), (10, True, True), (100, True, False)])
def test_a_small_table_trains_on_all_its_rows(tmp_path, rows, is_scored, refits):
    result = Local.of(tmp_path, x=X[:rows], y=Z[:rows]).train(hyperparameters={"epochs": 1})
    assert (result.metrics.test is not None, result.spec.refit) == (is_scored, refits)


def test_a_long_list_of_cases_is_scored_on_new_ones_and_all_are_learned(tmp_path):
    case = np.arange(1500) % 150
    listed, observed = (
        Local.of(tmp_path, a=X[case], b=Z[case], y=NOISE[case] + noise * RANDOM.normal(size=1500)) for noise in (0, 1)
    )
    assert (listed.resolve()[0].refit, holdout(listed).originals is not None) == (True, True)
    assert (observed.resolve()[0].refit, holdout(observed).originals) == (False, None)


def test_a_category_that_serves_as_the_key_stays_a_feature(tmp_path):
    data = Local.of(tmp_path, car=named("c", WHO), power=X[WHO], y=Z[WHO] + NOISE / 9)
    spec, _ = data.resolve()
    assert (spec.split.key, spec.features) == ("car", ["car", "power"])


def test_scattered_numbers_whose_rows_are_alike_are_a_key_and_stay_a_feature(tmp_path):
    columns = {"mrn": 100_000 + WHO * 7919 % 90_001, "x": X[WHO] + NOISE / 20, "y": COIN[WHO]}
    spec, _ = Local.of(tmp_path, **columns).resolve()
    assert (spec.split.key, spec.features) == ("mrn", ["mrn", "x"])


@pytest.mark.parametrize("unit", [1, 1000])
def test_unix_times_order_rows_whatever_their_name(tmp_path, unit):
    assert choice(tmp_path, {"ts": (1_600_000_000 + COUNT * 3600) * unit}) == ({"order_by": "ts"}, [])


def test_repeated_sentences_are_no_key(tmp_path):
    assert choice(tmp_path, {"note": named("call me back on line ", WHO), "y": COIN[WHO]})[0] == {"group_copies": True}


@pytest.mark.parametrize(("known", "warns"), [(540, False), (541, True)])
def test_a_continued_model_that_knows_the_latest_rows_is_named(tmp_path, known, warns):
    earlier, later = (Local.of(tmp_path, when=dates(COUNT[:end]), x=X[:end], y=Z[:end]) for end in (known, ROWS))
    continued = {"model": {"init": {"model": "m"}}, "hyperparameters": {"epochs": 1}}
    child = later.train(parent=earlier.train(**LINEAR), **continued)
    assert ("parent_may_have_seen_rows" in child.warnings) == warns


def test_intervals_on_dated_rows_are_sized_by_the_latest_alone(tmp_path):
    data = Local.of(tmp_path, **DATED["daily"], x=X, y=X + NOISE)
    assert len(data.train(hyperparameters={"epochs": 1, "early_stopping": {}}).model.calibration) == 60
