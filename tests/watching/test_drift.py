"""The distributions that a model stores, counting into them, and what is called drift."""

import numpy as np
import pytest
from scipy.stats import chi2_contingency

from fitd.columns import take
from fitd.errors import Conflict, InvalidInput
from fitd.model import archive, drift
from fitd.model.distribution import RowChoice, of_column, of_numbers
from tests.formats.test_stored_formats import VERSIONS
from tests.in_process import Local

LINE = {"model": {"type": "linear_regression"}}
WORDS = "the parcel came late and was damaged please send my money back thank you it is fine".split()  # noqa: SIM905


def customers(count, seed):
    random = np.random.default_rng(seed)
    return {
        "size": random.lognormal(3, 1, count).round(2),
        "months": random.integers(0, 72, count),
        "gain": np.where(random.random(count) < 0.9, 0, random.uniform(100, 999, count).round()),
        "gappy": np.where(random.random(count) < 0.3, None, random.normal(size=count)),
        "plan": random.choice(["basic", "plus", "family"], count, p=[0.6, 0.39, 0.01]),
        "town": np.char.add("town ", random.integers(0, 90, count).astype(str)),
        "active": random.random(count) < 0.7,
    }


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    columns = customers(600, 0)
    y = columns["size"] + columns["months"] + np.random.default_rng(0).normal(size=600)
    return Local.of(tmp_path_factory.mktemp("drift"), **columns, y=y).train(**LINE).model


def parsed(model, columns):
    return model.parser.parse_columns({name: np.asarray(values).tolist() for name, values in columns.items()})


def counts_of(model, columns):
    return model.binning.count([columns], model.predict(columns).decoded)


def judged(model, columns):
    return drift.judge("m", model, len(next(iter(columns.values()))), counts_of(model, parsed(model, columns)))


def drifted(model, columns):
    return {one.name for one in judged(model, columns).features if one.drifted}


@pytest.mark.parametrize("seed", range(5))
def test_numbers_are_counted_as_a_histogram_would(model, seed):
    columns = customers(300, seed)
    columns["months"] = columns["months"] / np.resize([1, 1, 12], 300)
    columns = parsed(model, columns)
    counts = counts_of(model, columns)
    for (name, is_answer, one), span in zip(model.binning.watched, model.binning.spans, strict=True):
        assert counts[span].sum() == 300
        if one.measure == "value" and not is_answer:
            values = columns[name]
            odd = (values % 1 > 0) & one.whole
            expected, _ = np.histogram(values[~odd & ~np.isnan(values)], [-np.inf, *one.edges, np.inf])
            assert counts[span].tolist() == [*expected, odd.sum(), np.isnan(values).sum()]


def test_rows_count_the_same_one_by_one_as_together(model):
    columns = customers(50, 1) | {"plan": np.resize(["Basic.", "plus", None, "new"], 50)}
    whole = parsed(model, columns)
    rows = [parsed(model, take(columns, slice(at, at + 1))) for at in range(50)]
    counts = counts_of(model, whole)
    assert model.binning.count(rows, model.predict(whole).decoded).tolist() == counts.tolist()
    ((plan, span),) = [
        (one, at)
        for (name, _, one), at in zip(model.binning.watched, model.binning.spans, strict=True)
        if name == "plan"
    ]
    found = dict(zip([*plan.levels, "other", "missing"], counts[span].tolist(), strict=True))
    assert {name: count for name, count in found.items() if count} == {
        "basic": 13,
        "plus": 13,
        "missing": 12,
        "other": 12,
    }


def test_the_evidence_is_half_the_g_statistic():
    for now, rows, then, trained in [(30, 200, 50, 1000), (0, 20, 7, 70), (99_000, 100_000, 290, 300)]:
        table = [[now, rows - now], [then, trained - then]]
        expected = chi2_contingency(table, correction=False, lambda_="log-likelihood").statistic / 2
        assert drift._evidence(np.array(now / rows), rows, np.array(then / trained), trained) == pytest.approx(expected)


def test_unchanged_windows_of_any_size_are_quiet(model):
    columns, random = parsed(model, customers(60_000, 1)), np.random.default_rng(0)
    decoded, alarms = model.predict(columns).decoded, 0
    for size in [20, 50, 200, 2000] * 50 + [60_000]:
        rows = random.choice(60_000, size, replace=False)
        alarms += drift.judge("m", model, size, model.binning.count([take(columns, rows)], decoded[rows])).drifted
    assert alarms <= 1


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("task", ["regression", "classification"])
def test_a_refit_moves_the_answers_of_equal_rows_without_drift(tmp_path, task, seed):
    def visits(count, seed, idle=0.4):
        random = np.random.default_rng(seed)
        return {name: np.where(np.arange(count) < idle * count, 0, random.normal(size=count)) for name in "ab"}

    past = visits(2000, seed)
    y = past["a"] + past["b"] + np.random.default_rng(seed + 10).logistic(size=2000)
    spec = LINE if task == "regression" else {"model": {"type": "logistic_regression"}}
    model = Local.of(tmp_path, **past, y=y if task == "regression" else y > 0).train(refit=True, **spec).model
    later = visits(20_000, 99)
    assert not judged(model, later).drifted
    assert judged(model, take(later | {"a": later["a"] + 1}, slice(None, None, 100))).prediction.drifted


def test_answers_of_two_values_drift_by_their_shares(tmp_path):
    def plans(count, share):
        return {"plan": np.where(np.arange(count) < share * count, "basic", "plus")}

    y = (plans(2000, 0.5)["plan"] == "plus") + np.random.default_rng(0).normal(size=2000)
    model = Local.of(tmp_path, **plans(2000, 0.5), y=y).train(refit=True, **LINE).model
    assert [judged(model, plans(500, share)).prediction.drifted for share in (0.5, 0.85)] == [False, True]


def test_a_new_category_shows_among_rare_ones_and_fewer_rare_ones_are_no_drift(tmp_path):
    def rows(count, seed):
        random = np.random.default_rng(seed)
        street = np.char.add("street ", random.integers(0, 3000, count).astype(str)).astype(object)
        return {"street": np.where(random.random(count) < 0.3, "High Street", street), "x": random.normal(size=count)}

    past = rows(500, 0) | {"kind": np.repeat([*"abcde"], [5, 5, 5, 5, 480])}
    model = Local.of(tmp_path, **past, y=past["x"] + np.resize([1, -1], 500)).train(features=[*past], **LINE).model
    later = rows(5000, 1) | {"kind": np.resize(past["kind"][::5], 5000)}
    assert drifted(model, later) == set()
    window = take(later, slice(200))
    window["street"][np.flatnonzero(window["street"] != "High Street")[:40]] = "unknown address"
    first = judged(model, window).features[0]
    assert (first.name, first.drifted, "share a few rare or new" in first.change) == ("street", True, True)


@pytest.mark.parametrize("rows", [slice(None), slice(40)], ids=["all", "a fifth"])
@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("size", lambda values: values * 100, "are above"),
        ("size", lambda values: values / 100, "are below"),
        ("months", lambda values: values / 12, "are not whole numbers"),
        ("months", lambda _: None, "have no value"),
        ("plan", lambda _: "gold", "have a rare or new category"),
        ("active", lambda _: None, "have no value"),
    ],
)
def test_a_change_is_named_with_its_column_alone(model, name, change, words, rows):
    columns = customers(200, 2)
    columns[name] = columns[name].astype(object)
    columns[name][rows] = change(columns[name][rows])
    first, second, *_ = judged(model, columns).features
    assert (first.name, first.drifted, second.drifted) == (name, True, False)
    assert words in first.change


def test_a_small_change_is_no_drift_in_many_rows_and_few_rows_are_not_judged(model):
    columns = customers(30_000, 3)
    assert drifted(model, columns | {"size": columns["size"] * 1.03}) == set()
    assert drifted(model, columns | {"gain": columns["gain"] * 12}) == {"gain"}
    assert not judged(model, take(columns | {"size": columns["size"] * 1000}, slice(19))).drifted
    assert judged(model, take(columns | {"size": columns["size"] * 1000}, slice(20))).prediction.drifted


def test_a_dataset_is_counted_as_requests_are_and_may_have_lost_a_column(model, tmp_path):
    columns = customers(200, 4)
    whole = Local.of(tmp_path, **columns)
    rows, counts = drift.count_dataset(model, whole.dataset, whole.table)
    assert (rows, counts.tolist()) == (200, counts_of(model, parsed(model, columns)).tolist())
    del columns["plan"], columns["months"]
    less = Local.of(tmp_path, **columns)
    report = drift.judge("m", model, *drift.count_dataset(model, less.dataset, less.table))
    assert {one.name for one in report.features if one.drifted} == {"plan", "months"}


def test_numbers_that_passed_through_float32_stay_in_their_bins(tmp_path):
    rate = np.resize([0.1, 0.2, 0.3, 0.7], 400)
    model = Local.of(tmp_path, rate=rate, fixed=[0.1] * 400, y=3 * rate).train(features=["rate", "fixed"], **LINE).model
    assert drifted(model, {"rate": rate.astype(np.float32), "fixed": np.full(400, 0.1, np.float32)}) == set()


def test_time_moves_on_and_seasons_turn_without_drift(tmp_path):
    def hours(first, count):
        hour, random = np.arange(first, first + count) * 6, np.random.default_rng(first)
        moment = np.datetime64("2021-01-01T00") + hour
        heat = (15 + 10 * np.sin(hour / 8766 * 2 * np.pi) + random.normal(size=count)).round(1)
        month = moment.astype("datetime64[M]").astype(int)
        return {
            "at": moment.astype("datetime64[s]").astype(str),
            "heat": heat,
            "month": month % 12,
            "year": 1970 + month // 12,
        }

    past = hours(0, 2920)
    y = past["heat"] + np.random.default_rng(0).normal(size=2920)
    model = Local.of(tmp_path, **past, y=y).train(features=[*past], split={"order_by": "at"}, **LINE).model
    for first in range(2920, 4300, 230):
        assert [drifted(model, hours(first, count)) for count in (30, 200)] == [set(), set()]
    later = hours(3300, 200)
    assert drifted(model, later | {"heat": later["heat"] * 1.8 + 32}) == {"heat"}
    assert drifted(model, later | {"at": np.resize([None, *later["at"][:4]], 200)}) == {"at"}
    assert drifted(model, later | {"at": ["1970-01-20"] * 200}) == {"at"}


def test_pictures_drift_by_brightness_and_classes_by_their_shares(tmp_path):
    def pictures(count, seed, kinds=3):
        random = np.random.default_rng(seed)
        pixels, kind = random.integers(0, 100, (count, 4, 4)), random.integers(kinds, size=count)
        pixels[np.arange(count), kind] += 100
        return pixels, np.array(["a", "b", "c"])[kind]

    x, y = pictures(600, 0)
    spec = {"model": {"type": "softmax_regression"}, "hyperparameters": {"l2": 0.01}, "split": {"test": 0.3}}
    model = Local.of(tmp_path, x=x, y=y).train(**spec).model
    assert not judged(model, {"x": pictures(200, 1)[0]}).drifted
    assert drifted(model, {"x": pictures(200, 1)[0] // 2}) == {"x"}
    report = judged(model, {"x": pictures(200, 1, kinds=1)[0]})
    assert (report.features[0].drifted, report.prediction.drifted) == (False, True)
    assert "100% of the rows are predicted 'a'" in report.prediction.change


def test_text_drifts_by_its_words_and_its_length(tmp_path):
    def texts(count, seed, words=WORDS, longest=12):
        random = np.random.default_rng(seed)
        return [" ".join(random.choice(words, random.integers(4, longest))) for _ in range(count)]

    past = texts(400, 0)
    y = np.array(["late" in text for text in past]) + np.random.default_rng(0).normal(0, 0.1, 400)
    model = Local.of(tmp_path, note=past, y=y).train(preprocessing={"text": "ngrams"}, **LINE).model
    assert drifted(model, {"note": texts(200, 1)}) == set()
    for changed, measure in [({"words": [word[::-1] for word in WORDS]}, "common_words"), ({"longest": 40}, "length")]:
        (note,) = judged(model, {"note": texts(200, 1, **changed)}).features
        assert (note.drifted, note.measure) == (True, measure)


@pytest.mark.parametrize("values", [[np.nan] * 9, [0.0] * 9, [-1.7e308, 1.7e308], [5e-324, 0, 1e-323], [1.0]], ids=str)
def test_any_numbers_get_sound_bins(values):
    choice = RowChoice(len(values))
    for one in (of_numbers("value", np.array(values), choice), *of_column(np.array(values), "datetime", choice)):
        assert one.is_well_formed()
        assert sum(one.counts) == len(values)


def test_a_refit_keeps_the_held_out_answers_and_an_import_checks_them(tmp_path):
    x = np.random.default_rng(0).normal(size=200)
    local = Local.of(tmp_path, x=x, y=2 * x + np.resize([0.1, -0.1], 200))
    model = local.train(refit=True, **LINE).model
    assert model.description.answered == local.train(refit=False, **LINE).model.description.answered
    assert archive.load_foreign(archive.dump(model)).binning.size == model.binning.size
    for one in (model.description.answered["y"], *model.description.trained_on["x"].distributions):
        one.counts.append(0)
        with pytest.raises(InvalidInput, match="damaged"):
            archive.load_foreign(archive.dump(model))
        one.counts.pop()


def test_a_model_of_format_1_says_why_it_has_no_drift():
    with pytest.raises(Conflict, match="train it again"):
        drift.check_watchable("m_1", archive.load(VERSIONS[0] / "model.fitd"))
