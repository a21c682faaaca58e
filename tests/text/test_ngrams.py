"""N-grams and stacking against scikit-learn."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_union

from fitd.encoding.supervised.stacking import Labels, stack
from fitd.encoding.text import ngrams
from tests.text.samples import remarks


def keys_of(text, spelled=100):
    return next(ngrams.count([text], spelled)).keys.tolist()


def test_rows_are_as_alike_as_scikit_learns():
    texts = [f"{text}{'!' * (at % 3)}" for at, text in enumerate(remarks(60)[0])]
    (block,) = ngrams.count(texts := texts * 2, 1000)
    ours = ngrams.Vocabulary.of([block], 10**6).matrix(block)
    shared = {"sublinear_tf": True}
    theirs = make_union(
        TfidfVectorizer(token_pattern=r"\w+|!", ngram_range=(1, 2), **shared),
        TfidfVectorizer(analyzer="char", ngram_range=(2, 4), preprocessor=" {} ".format, **shared),
    ).fit_transform(texts)
    assert ours.shape == theirs.shape
    np.testing.assert_allclose((ours @ ours.T).toarray(), (theirs @ theirs.T).toarray(), atol=1e-5)


def test_unknown_words_make_the_known_ones_weigh_less():
    vocabulary = ngrams.Vocabulary.of(list(ngrams.count(["good", "good", "once"], 0)), 100)
    (block,) = ngrams.count(["good", "good once", "never"], 0)
    np.testing.assert_allclose(vocabulary.matrix(block)[:, vocabulary.keys % 2 == 0].sum(axis=1), [1, 3**-0.5, 0])


def test_hashes_are_those_that_stored_models_hold():
    assert sum(keys_of("añ 語")) == 29_499_569_726


def test_case_width_and_spacing_do_not_count():
    assert keys_of("  Ｃafé\n STRASSE ") == keys_of("cafe\u0301 straße")


@pytest.mark.parametrize(("text", "words"), [("नमस्ते दुनिया", 2), ("我很好", 3), ("ok👍👎", 3), ("it's", 3), ("", 0)])
def test_words_are_found_in_any_script(text, words):
    assert sum(key % 2 == 0 for key in keys_of(text)) == words + max(0, words - 1)


@settings(max_examples=40)
@given(st.lists(st.text(st.characters(), max_size=12), min_size=1, max_size=5), st.integers(0, 10))
def test_a_text_has_the_same_ngrams_in_any_company(texts, spelled):
    (block,) = ngrams.count(texts, spelled)
    assert [block.keys[block.rows == row].tolist() for row in range(len(texts))] == [
        keys_of(text, spelled) for text in texts
    ]


@pytest.mark.parametrize("head", ["values", "sigmoid"])
def test_a_stack_is_a_regression_without_negative_shares(head):
    random = np.random.default_rng(0)
    scores, weight = random.normal(3, 2, size=(3, 3000, 1)), random.uniform(0.5, 1.5, 3000)
    z = 0.8 * scores[0] + 0.3 * scores[1] - 0.2 * scores[2] + random.logistic(size=(3000, 1)) - 2
    y = 500 * z if head == "values" else (z > 0).astype(float)
    reference = LinearRegression() if head == "values" else LogisticRegression(C=1e6)
    reference.fit(scores[:2, :, 0].T, y[:, 0], weight)
    found = stack(scores, Labels(head, 1, y, weight))
    expected = [*reference.coef_.ravel(), 0, *np.ravel(reference.intercept_)]
    np.testing.assert_allclose([*found.shares, *found.bias], expected, rtol=0.01)


@pytest.mark.parametrize("balances", [False, True])
def test_a_stacks_bias_follows_the_classes_frequencies(balances):
    """Each score is the true log likelihood, so Bayes' rule gives the best probabilities."""
    random, shares = np.random.default_rng(0), np.array([0.6, 0.25, 0.1, 0.05])
    y = random.choice(4, 2000, p=shares)
    scores = 2 * (2 * np.eye(4)[y] + random.normal(size=(2000, 4)))
    weight = 0.25 / shares[y] if balances else np.ones(2000)
    found = stack(scores[None] + np.log(shares), Labels("softmax", 4, y, weight)).scores(scores[None] + np.log(shares))
    best = scores if balances else scores + np.log(shares)
    assert np.abs(softmax(found, axis=1) - softmax(best, axis=1)).mean() < 0.01


def test_a_few_rows_do_not_make_a_stack_favour_a_class():
    random, y = np.random.default_rng(0), np.arange(40) % 5
    scores = 3 * (3 * np.eye(5)[y] + random.normal(size=(40, 5)))
    found = stack((scores - scores.mean(axis=0))[None], Labels("softmax", 5, y, np.ones(40)))
    assert np.ptp(found.bias) < 0.3
