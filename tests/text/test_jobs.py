"""Jobs on free text, without an encoder."""

import numpy as np
import pytest

from fitd.errors import InvalidInput
from fitd.exports import export
from fitd.model import archive
from fitd.model.importance import importance
from tests.in_process import Local
from tests.text.samples import TOPICS, made_up_words, named, remarks
from tests.unwatched import Unwatched

TEXTS, TOPIC = remarks(400)
RANDOM = np.random.default_rng(0)
NUMBER = RANDOM.normal(size=400).round(2)
SPLIT = {"test": 0.25}
LINE = {"model": {"type": "linear_regression"}, "preprocessing": {"text": "ngrams"}, "split": SPLIT}


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    targets = {"topic": named(TOPIC), "urgent": TOPIC == 0, "hours": 10.5 * TOPIC + 2 * NUMBER + 20}
    gaps = [None if row % 50 == 7 else text for row, text in enumerate(TEXTS)]
    return Local.of(tmp_path_factory.mktemp("text"), remark=gaps, number=NUMBER, **targets)


@pytest.mark.parametrize(
    ("target", "metric", "least"), [("topic", "accuracy", 0.95), ("urgent", "accuracy", 0.95), ("hours", "r2", 0.85)]
)
def test_text_alone_is_learned_and_the_model_travels(local, target, metric, least):
    result = local.train(target, features=["remark"], split=SPLIT)
    assert (result.spec.model.type, result.spec.preprocessing.text) == ("text", "auto")
    assert getattr(result.metrics.test, metric) > least
    assert "no_pretrained_encoder" in result.warnings
    assert local.train(**result.spec.document()).outcome.model == result.outcome.model

    moved, rows = (
        archive.load_foreign(result.outcome.model),
        [{"remark": one} for one in [*TEXTS[:5], None, "☃" * 30_000]],
    )
    assert archive.dump(moved) == result.outcome.model
    together = moved.answer(moved.parser.parse(rows), apart=True)
    assert np.isfinite(together).all()
    np.testing.assert_array_equal(together, [moved.answer(moved.parser.parse([row]), apart=True)[0] for row in rows])
    assert not any(text.encode() in result.outcome.model for text in TEXTS)
    with pytest.raises(InvalidInput, match="'remark' as text"):
        export(moved, "onnx")


def test_text_works_beside_a_number_and_is_one_feature(local):
    result = local.train("hours", features=["remark", "number"], **LINE)
    assert result.metrics.test.r2 > 0.95
    assert [one.name for one in importance(result.model, local.dataset, local.table).features] == ["remark", "number"]
    assert [one.type for one in result.model.info().features] == ["text", "number"]


def test_auto_reads_text_beside_other_columns(local):
    result = local.train("hours", exclude=["topic", "urgent"], effort="quick")
    assert result.spec.features == ["remark", "number"]
    assert result.metrics.test.r2 > 0.9


def test_a_recipe_of_ones_own_reads_text_only_when_asked(local):
    line = {"model": LINE["model"], "exclude": ["topic", "urgent"]}
    spec, (left_out,) = local.resolve("hours", **line)
    assert (spec.features, left_out.code) == (["number"], "text_left_out")
    assert local.resolve("hours", exclude=line["exclude"], preprocessing={"text": "none"})[0].features == ["number"]
    named_anyway = local.train("hours", features=["remark"], model=LINE["model"])
    assert named_anyway.model.encoder.encodings[0].kind == "category"
    with pytest.raises(InvalidInput, match="'number' is not read as that"):
        local.resolve("hours", features=["remark", "number"], model={"type": "text"})


def test_text_that_tells_nothing_costs_nothing(tmp_path):
    noise = [" ".join(made_up_words(RANDOM, 8, "abcd", 4)) for _ in range(400)]
    local = Local.of(tmp_path, remark=noise, number=NUMBER, y=NUMBER + RANDOM.normal(size=400))
    with_text, without = (local.train(features=names, **LINE) for names in (["remark", "number"], ["number"]))
    assert with_text.metrics.test.rmse < 1.02 * without.metrics.test.rmse


def test_names_are_left_out_unless_they_tell(tmp_path):
    names = [f"{word.title()} {other.title()}" for word, other in np.reshape(made_up_words(RANDOM, 800), (-1, 2))]
    titled = [f"{'Mrs' if high else 'Mr'} {name}" for high, name in zip(NUMBER > 0, names, strict=True)]
    ids = [f"{topic}-{word}" for topic, word in zip(TOPIC, made_up_words(RANDOM, 400), strict=True)]
    local = Local.of(tmp_path, owner=names, guest=titled, ticket=ids, size=RANDOM.random(400), y=NUMBER + TOPIC / 2)
    spec, warnings = local.resolve()
    assert spec.features == ["guest", "size"]
    assert {one.column for one in warnings if one.code == "identifier_left_out"} == {"owner", "ticket"}
    assert local.resolve(features=["owner", "size"])[0].features == ["owner", "size"]


@pytest.mark.parametrize("letters", ["あいうえおかきくけこ山川田中本", "กขคงจฉชซญดตถ"])
def test_sentences_without_spaces_are_text_and_no_identifiers(tmp_path, letters):
    words = np.reshape(made_up_words(np.random.default_rng(2), 21, letters, 3), (7, 3))
    texts, topics = remarks(300, fillers=words[3:].ravel(), words=words, space="")
    assert Local.of(tmp_path, remark=texts, y=named(topics)).train(split=SPLIT).metrics.test.accuracy > 0.85


def test_sentences_that_repeat_are_text_and_titles_or_a_forms_answers_are_not(tmp_path):
    which = RANDOM.integers(60, size=400)
    sentences = np.array(TEXTS)[which]
    local = Local.of(tmp_path, said=sentences, title=np.char.title(sentences), answer=np.array(TEXTS)[which % 12])
    assert [one.type for one in local.dataset.columns] == ["text", "category", "category"]


@pytest.mark.parametrize("rows", [20, 45])
def test_few_rows_and_a_class_of_one_row_still_train(tmp_path, rows):
    result = Local.of(tmp_path, remark=TEXTS[:rows], y=[*named(TOPIC[: rows - 1]), "other"]).train()
    assert result.predict({"remark": TEXTS[0]}).classes == sorted([*TOPICS, "other"])


def test_one_text_for_each_class_is_enough_to_answer(tmp_path):
    result = Local.of(tmp_path, remark=TEXTS[:20], y=(labels := made_up_words(np.random.default_rng(0), 20))).train()
    assert result.predict(*({"remark": f"{text} thanks"} for text in TEXTS[:20])).predictions == labels


def test_a_dozen_sentences_are_text(tmp_path):
    texts, topics = remarks(32, synonyms=1)
    result = Local.of(tmp_path, remark=texts[:12], y=named(topics[:12])).train()
    assert np.mean(result.predict(*({"remark": text} for text in texts[12:])).predictions == named(topics[12:])) > 0.8


def test_a_corpus_beyond_the_limits_is_learned_from_a_part(local, monkeypatch):
    monkeypatch.setattr("fitd.encoding.text.learning._MOST_CHARACTERS", 6_000)
    monkeypatch.setattr("fitd.encoding.text.learning._MOST_SPELLED", 500)
    result = local.train("topic", features=["remark"], split=SPLIT)
    assert result.model.encoder.encodings[0].spelled < 5
    assert result.metrics.test.accuracy > 0.9


def test_the_number_of_cores_changes_nothing(local):
    job = {"features": ["remark"], "split": {"test": 0.2, "folds": 2}, "refit": True}
    assert len({local.train("topic", **job, monitor=Unwatched(cores)).outcome.model for cores in (1, 3)}) == 1
