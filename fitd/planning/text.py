"""Which columns of names are worth reading as text, judged on a bounded sample of rows."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from fitd.columns import Array, Values, coded, missing_rows, numbers
from fitd.data.inference.prose import are_names, words_in
from fitd.data.table import Table
from fitd.encoding.text import ngrams
from fitd.errors import InvalidInput, quoted
from fitd.families.sizes import columns_of
from fitd.planning.features import resolve_features
from fitd.planning.target import resolve_target
from fitd.specs.base import Notice
from fitd.specs.dataset import Dataset
from fitd.specs.job import JobSpec
from fitd.specs.warnings import warning

_SAMPLE_ROWS, _MOST_COLUMNS, _MOST_CLASSES, _MOST_NGRAMS = 3_000, 20, 20, 50_000
_SHORT = 4  # words
_SHUFFLES, _CLEAR = 20, 4.0  # The latter is in standard deviations of what shuffled targets give.


def choose_text(spec: JobSpec, dataset: Dataset, table: Callable[[], Path]) -> tuple[JobSpec, list[Notice]]:
    """The spec without the columns of names that tell nothing, which every prediction would otherwise have to send."""
    if spec.features is not None or spec.parent is not None or all(one.type != "text" for one in dataset.columns):
        return spec, []
    try:
        job, _ = resolve_features(resolve_target(spec, dataset)[0], dataset)
    except InvalidInput:  # `resolve` will refuse it.
        return spec, []
    features, targets = columns_of(dataset, job.features), columns_of(dataset, job.targets)
    texts = [one for one in features if one.type == "text" and one.name not in (spec.types or {})][:_MOST_COLUMNS]
    if not texts or len(targets) > 1:
        return spec, []
    sample, idle = Table(table(), dataset).sample([*targets, *texts], _SAMPLE_ROWS), []
    target = sample[targets[0].name]
    for column in texts:
        cells = coded(sample[column.name])
        known = np.flatnonzero(~missing_rows(target))
        _, first = np.unique(cells.codes[known], return_index=True)  # A name that comes twice only repeats its row.
        rows = known[first][cells.codes[known[first]] >= 0]
        strings = [str(cells.levels[code]) for code in cells.codes[rows].tolist()]
        is_short = are_names(strings) or words_in(strings)[0] < _SHORT
        if is_short and not (strings and _tells(strings, _outputs(target[rows], job.task == "regression"))):
            idle.append(column.name)
    if not idle or len(idle) == len(features):
        return spec, []
    reason = "Left out as names or codes that tell nothing of the target: {}; to use it anyway, name it in features."
    notices = [warning("identifier_left_out", reason.format(quoted(name)), name) for name in idle]
    return spec.changed(exclude=[*(spec.exclude or []), *idle]), notices


def _outputs(target: Values, is_amount: bool) -> Array:
    """Centred: the ranks of amounts, or which of the commonest classes each row has."""
    if is_amount:
        outputs = np.sort(numbers(target)).searchsorted(numbers(target))[:, None]
    else:
        codes = coded(target).codes
        outputs = codes[:, None] == np.argsort(-np.bincount(codes), kind="stable")[:_MOST_CLASSES]
    centred: Array = (outputs - outputs.mean(axis=0)).astype(np.float32)
    return centred


def _tells(strings: list[str], outputs: Array) -> bool:
    """Whether strings that share n-grams have more alike targets than they would by chance."""
    from scipy.sparse import vstack

    blocks = list(ngrams.count(strings, ngrams.MOST_CHARACTERS))
    vocabulary = ngrams.Vocabulary.of(blocks, _MOST_NGRAMS)
    x = vstack([vocabulary.matrix(block) for block in blocks], format="csr")
    own, random = x.multiply(x).sum(axis=1), np.random.default_rng(0)

    def agreement(y: Array) -> float:
        """The sum, over pairs of different rows, of their likeness times the product of their targets."""
        return float(np.square(x.T @ y).sum() - own @ np.square(y).sum(axis=1))

    by_chance = [agreement(random.permutation(outputs)) for _ in range(_SHUFFLES)]
    return bool(agreement(outputs) > np.mean(by_chance) + _CLEAR * np.std(by_chance))
