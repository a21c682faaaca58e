"""From a column's training texts to one linear model, and to scores for those texts that have not seen their targets.

Several linear models are cross-validated, on n-grams and on embeddings, and their held-out scores are stacked. A sum
of linear models is linear, so what is stored is one weight matrix for each of the two.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fitd.columns import Array
from fitd.encoding.base import Cores
from fitd.encoding.supervised.folds import Member, are_mostly_single, cross_validate, fit_sum, folds_of, own_scores
from fitd.encoding.supervised.linear import Matrix, on_embeddings, on_ngrams
from fitd.encoding.supervised.stacking import Labels, Stack, is_better, stack
from fitd.encoding.text import ngrams

# The most useful first: a large job tries only the first few.
_ON_NGRAMS = [on_ngrams(0.5), on_ngrams(0.3, telling=True), on_ngrams(0.05)]
_ON_EMBEDDINGS = [on_embeddings(20), on_embeddings(2), on_embeddings(0.3)]
_MOST_WORK = 3e8  # nonzeros × outputs × fits, for each of the two: a few seconds

_MOST_NGRAMS, _MOST_WEIGHTS = 500_000, 2**24
_MOST_SPELLED = 12_000_000  # characters in all texts that give character n-grams, of which each gives three
_MOST_CHARACTERS, _MOST_SCORES = 100_000_000, 2**25  # Beyond either, the models learn from a sample of the rows.
_TRIAL_ROWS, _TRIAL_CHARACTERS = 10_000, 2_000_000


@dataclass(frozen=True)
class Learned:
    """Scores are `ngram_rows @ ngram_weight + embeddings @ embedding_weight + bias`. A part of no use is None."""

    bias: Array
    spelled: int = 0  # how many of a text's characters give character n-grams
    vocabulary: ngrams.Vocabulary | None = None
    ngram_weight: Array | None = None
    embedding_weight: Array | None = None


def rows_to_learn_from(texts: Sequence[str], outputs: int) -> Array:
    return _sample(texts, _MOST_SCORES // outputs, _MOST_CHARACTERS)


def trial_rows(texts: Sequence[str]) -> Array | None:
    """Where embedding all texts would take minutes: a sample on which to see first whether it helps."""
    rows = _sample(texts, _TRIAL_ROWS, _TRIAL_CHARACTERS)
    return rows if len(rows) < len(texts) / 3 else None


def _sample(texts: Sequence[str], most_rows: int, most_characters: int) -> Array:
    order = np.random.default_rng(0).permutation(len(texts))
    return np.sort(order[: min(most_rows, _lengths(texts)[order].cumsum().searchsorted(most_characters) + 1)])


def _lengths(texts: Sequence[str]) -> Array:
    return np.minimum(np.fromiter(map(len, texts), np.intp, len(texts)), ngrams.MOST_CHARACTERS)


def learn(
    texts: Sequence[str] | None,
    embeddings: Array | None,
    labels: Labels,
    fold: Array,
    cores: Cores,
    *,
    must_embed: bool,
) -> tuple[Learned, Array]:
    """Also the held-out scores, [rows, outputs]. Without `texts` there are no n-grams."""
    spelled, vocabulary, sources = 0, None, {}
    if texts is not None:
        spelled, vocabulary, x = _ngram_rows(texts, labels.outputs, cores.poll)
        sources["ngrams"] = x, _ON_NGRAMS
    if embeddings is not None:
        sources["embeddings"] = embeddings, _ON_EMBEDDINGS
    # For a sparse matrix `size` counts the nonzeros. A dense product is several times faster for each number.
    work = {name: x.size * labels.outputs / (1 if name == "ngrams" else 4) for name, (x, _) in sources.items()}
    folds = folds_of(fold, 5 if 5 * max(work.values()) < _MOST_WORK else 3)
    members = [
        Member(name, x, learner)
        for name, (x, learners) in sources.items()
        for learner in learners[: max(1, int(_MOST_WORK / len(folds) / (work[name] + 1)))]
    ]
    is_blind = are_mostly_single(labels)
    held_out = own_scores(members, labels) if is_blind else cross_validate(members, labels, folds, cores)
    chosen = _choose(members, held_out, labels, cores.poll, takes_all=must_embed or is_blind)
    weights, bias = fit_sum(members, chosen, labels, cores)
    vocabulary = vocabulary if "ngrams" in weights else None
    learned = Learned(bias, spelled, vocabulary, weights.get("ngrams"), weights.get("embeddings"))
    return learned, chosen.scores(held_out)


def _ngram_rows(texts: Sequence[str], outputs: int, poll: Callable[[], None]) -> tuple[int, ngrams.Vocabulary, Matrix]:
    from scipy.sparse import vstack

    spelled, lengths = ngrams.MOST_CHARACTERS, _lengths(texts)
    while np.minimum(lengths, spelled).sum() > _MOST_SPELLED:
        spelled = spelled * 3 // 4
    blocks, matrices = list(ngrams.count(texts, spelled, poll)), []
    vocabulary = ngrams.Vocabulary.of(blocks, min(_MOST_NGRAMS, _MOST_WEIGHTS // outputs))
    while blocks:
        poll()
        matrices.append(vocabulary.matrix(blocks.pop(0)))
    return spelled, vocabulary, vstack(matrices, format="csr")


def _choose(
    members: list[Member], held_out: Array, labels: Labels, poll: Callable[[], None], *, takes_all: bool
) -> Stack:
    """From a constant on, n-grams and then embeddings join where they do better by more than chance."""

    def stack_of(*sources: str) -> Stack:
        poll()
        taken, shares = [at for at, one in enumerate(members) if one.source in sources], np.zeros(len(members))
        found = stack(held_out[taken], labels)
        shares[taken] = found.shares
        return Stack(shares, found.bias)

    sources = list(dict.fromkeys(member.source for member in members))
    if takes_all:
        return stack_of(*sources)
    best = stack_of()
    for count in range(1, len(sources) + 1):
        if is_better((wider := stack_of(*sources[:count])).scores(held_out), best.scores(held_out), labels):
            best = wider
    return best
