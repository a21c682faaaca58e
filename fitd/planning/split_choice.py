"""Where a spec leaves it open, how to hold out rows that are as new to the model as tomorrow's will be.

It reads a bounded sample of the rows, and only if the profile leaves something to find.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fitd.columns import Array, Coded, Columns, Values, coded, missing_rows, numbers, take
from fitd.data.parsing.names import is_id_name, words_of
from fitd.data.table import Table
from fitd.errors import InvalidInput, quoted
from fitd.families.sizes import columns_of, labelled_rows
from fitd.planning.continuation import inherit
from fitd.planning.features import resolve_features
from fitd.planning.split import MOST_UNDATED, own_split_column
from fitd.planning.target import resolve_target
from fitd.sampling.copies import FEW_REPEATS, copy_groups
from fitd.sampling.rows import FeatureReader, read_labelled
from fitd.sampling.splits import ByOrder, key_hashes
from fitd.sampling.structure import disagreement_within, drifts_along, ranks, runs_along, spread_within
from fitd.specs.base import Notice
from fitd.specs.dataset import Column, Dataset
from fitd.specs.job import JobSpec
from fitd.specs.split import DEFAULT_SHARE, Split
from fitd.specs.warnings import warning

_LEAST_ROWS, _SAMPLE_ROWS, _MOST_CELLS = 20, 100_000, 2**20
_MOST_COLUMNS = 10  # that are looked at as dates, as keys, and as features
_LEAST_MOMENTS, _LEAST_KEYS = 5, 8
_MANY_KEYS, _SMALL_GROUP, _VISITS = 50, 20, 8  # The last two are rows a key.
_SENTENCE_SPACES = 3  # Repeated sentences are copies, and no key.
_LEAST_REPEATS = 0.05  # the share of rows whose key an earlier row has
_LARGEST_GROUP = _MOST_UNKEYED = _COPIED_SHARE = 0.25
_CONSTANT, _ALIKE, _RELATED = 0.1, 0.15, 0.7  # spreads within a key
_EARLIEST_YEAR = 1800  # Years, 202401, 20240131 and Unix times lie above it; durations and week numbers do not.
_UNIX_TIMES = 1e9, 2.2e9  # 2001 to 2039
_LONGEST_MONTH = 31  # Hours, days and months start again below it.
_TIME_WORD = re.compile("year|yr|quarter|month|week|day|date|time|timestamp|period")
# Values alone cannot tell a list of staff in the order of hiring from a diary, or patients from products.
_LIFE_EVENT = re.compile(r"birth\w*|born|dob|hired?|hiring|hiredate|built")
_INDIVIDUAL = re.compile("(patient|subject|participant|speaker|person|user|customer|client|student|employee)(id)?")
_NUMBERING = {"id", "no", "nr", "num", "number", "name", "code"}


def choose_split(
    spec: JobSpec, dataset: Dataset, parent: JobSpec | None, table: Callable[[], Path]
) -> tuple[JobSpec, list[Notice]]:
    """The spec with the way of splitting set, and warnings where the data cannot tell. `table` fetches the rows."""
    split = spec.split
    is_scored = split.validation or split.test or split.folds or not split.given & {"validation", "test"}
    holds_out = is_scored or "validation" not in split.given  # The recipe may yet ask for validation rows.
    if split.method or not holds_out or ("test" not in split.given and own_split_column(spec, dataset)):
        return spec, []
    try:
        job = spec if parent is None else inherit(spec, parent, dataset)
        job, left_out = resolve_features(resolve_target(job, dataset)[0], dataset)
    except InvalidInput:  # `resolve` will refuse it, unless a sweep's space supplies what is missing.
        return spec, []
    if job.split != split:  # It is the continued model's.
        return spec, []
    others = [one for one in dataset.columns if one.name not in (*job.targets, job.sample_weight, job.exposure)]
    dates = [one for one in others if _could_be_date(one, dataset.rows)][:_MOST_COLUMNS]
    keys = [one for one in others if _could_be_key(one, dataset.rows) and job.features != [one.name]]
    keys = sorted(keys, key=lambda one: _rank_as_key(one, dataset.rows))[:_MOST_COLUMNS]
    if not (is_scored and (dates or keys)) or labelled_rows(job, dataset) < _LEAST_ROWS:
        return _with_copies(spec, job, dataset, table), []

    sample = _Sample.read(job, dataset, table(), dates, keys)
    date, doubted_date = _find_date(sample, dates, split)
    key, doubted_key = _find_key(sample, keys, dataset.rows, split)
    if key and (date is None or key.outranks_date):
        if key.is_feature and spec.features is None and parent is None:  # A key is a feature only where it is named.
            return _by_key(spec.changed(features=job.features), key), left_out
        return _by_key(spec, key), []
    if date:
        return spec.changed(split=split.changed(order_by=date)), _about_key(key.name if key else None)
    return _with_copies(spec, job, dataset, table), _about_key(doubted_key) + _about_date(doubted_date)


@dataclass(frozen=True)
class _Sample:
    """Rows that have a target, in the file's order."""

    columns: Columns
    target: Values  # Coded for classes
    features: list[str]  # all of the job's, of which `columns` holds some

    @classmethod
    def read(cls, spec: JobSpec, dataset: Dataset, table: Path, dates: list[Column], keys: list[Column]) -> "_Sample":
        features = [one for one in columns_of(dataset, spec.features) if one.shape is None and keys][:_MOST_COLUMNS]
        wanted = {one.name: one for one in (*columns_of(dataset, spec.targets[:1]), *dates, *keys, *features)}
        columns = Table(table, dataset).sample(list(wanted.values()), _SAMPLE_ROWS)
        columns = take(columns, ~missing_rows(columns[spec.targets[0]]))
        target = columns[spec.targets[0]]
        return cls(columns, target if spec.task == "regression" else coded(target), spec.features or [])


def _could_be_date(column: Column, rows: int) -> bool:
    is_named = column.type == "number" and any(map(_TIME_WORD.fullmatch, words_of(column.name)))
    if not (column.type == "datetime" or is_named or _holds_unix_times(column)):
        return False
    return (column.distinct or 0) >= _LEAST_MOMENTS and column.missing <= MOST_UNDATED * rows


def _holds_unix_times(column: Column) -> bool:
    """In seconds or milliseconds."""
    if column.type != "number" or is_id_name(column.name):
        return False
    low, high = float(column.min or 0), float(column.max or 0)
    return any(_UNIX_TIMES[0] <= low / unit and high / unit <= _UNIX_TIMES[1] for unit in (1, 1000))


def _find_date(sample: _Sample, dates: list[Column], split: Split) -> tuple[str | None, str | None]:
    """The first date that the table runs along, or else the first that it may."""
    doubted = None
    for column in dates:
        known = ~missing_rows(sample.columns[column.name])
        times, target = numbers(sample.columns[column.name])[known], sample.target[known]
        if len(np.unique(times)) < _LEAST_MOMENTS + (split.folds or 0):
            continue
        is_calendar = column.type == "datetime" or float(column.min or 0) >= _EARLIEST_YEAR
        is_event = not any(map(_LIFE_EVENT.fullmatch, words_of(column.name)))
        is_record = runs_along(times)
        if is_record and is_calendar and is_event and _can_spare_latest(times, target, split):
            return column.name, None
        wraps = column.type == "number" and times.max() <= _LONGEST_MONTH and np.ptp(np.sign(np.diff(times))) == 2
        could_order = (is_record and not wraps) or (column.type == "datetime" and is_event)
        if doubted is None and could_order and drifts_along(times, target):
            doubted = column.name
    return None, doubted


def _can_spare_latest(times: Array, target: Values, split: Split) -> bool:
    """Not if most rows share the last moments, or if the classes were collected one after the other."""
    splitter, rows = ByOrder(times), np.arange(len(times))
    shares = [split.test or DEFAULT_SHARE, split.validation or DEFAULT_SHARE]
    latest = splitter.hold_out(rows, shares[0], len(rows))
    rest = rows[~latest]
    earliest = rest[~splitter.hold_out(rest, shares[1], len(rows))]
    if len(earliest) == len(rest) or len(earliest) < (1 - sum(shares)) / 2 * len(rows):
        return False
    if not isinstance(target, Coded):
        return True
    learned, scored = target.codes[earliest], target.codes[latest]
    return bool(np.ptp(learned) and np.ptp(scored) and np.isin(scored, learned).mean() > 0.5)


@dataclass(frozen=True)
class _Key:
    name: str
    hashes: Array  # of the sample's rows
    outranks_date: bool  # A patient's few visits are split by patient, but a shop's many days by day.
    is_feature: bool  # It may be a model of car or a patient's income, which tell about new rows too.


def _is_named_as_key(column: Column) -> bool:
    return is_id_name(column.name) or _names_individuals(column)


def _names_individuals(column: Column) -> bool:
    """`patient` and `Customer No`, but not `patient_age`."""
    return bool(_INDIVIDUAL.fullmatch("".join(word for word in words_of(column.name) if word not in _NUMBERING)))


def _has_small_groups(column: Column, rows: int) -> bool:
    return (column.distinct or 0) >= max(_MANY_KEYS, (rows - column.missing) / _SMALL_GROUP)


def _could_be_key(column: Column, rows: int) -> bool:
    distinct, is_number = column.distinct or 0, column.type == "number" and column.whole
    repeats = _LEAST_KEYS <= distinct <= (1 - _LEAST_REPEATS) * (rows - column.missing)
    if not (repeats and column.missing <= _MOST_UNKEYED * rows and (is_number or column.type in ("category", "text"))):
        return False
    return _is_named_as_key(column) or _has_small_groups(column, rows) or _leaves_no_gaps(column)


def _leaves_no_gaps(column: Column) -> bool:
    return column.type != "number" or float(column.max or 0) - float(column.min or 0) < 1.1 * (column.distinct or 0)


def _looks_like_key(column: Column, rows: int) -> bool:
    """By the profile alone. Any other column must prove to be one by its rows."""
    return _is_named_as_key(column) or (_has_small_groups(column, rows) and _leaves_no_gaps(column))


def _rank_as_key(column: Column, rows: int) -> tuple[bool, bool, int]:
    """Named ones first, and then those with the largest groups."""
    return not _is_named_as_key(column), not _looks_like_key(column, rows), column.distinct or 0


def _find_key(sample: _Sample, keys: list[Column], all_rows: int, split: Split) -> tuple[_Key | None, str | None]:
    """The first of these columns that is a key, or else the first that may be one."""
    doubted, rows = None, len(sample.target)
    for column in keys:
        cells = coded(sample.columns[column.name])
        known = cells.codes >= 0
        groups, target = cells.codes[known], sample.target[known]
        sizes = np.bincount(groups, minlength=1)
        count = np.count_nonzero(sizes)
        if not max(_LEAST_KEYS, 2 * (split.folds or 0)) <= count < len(groups) or sizes.max() > _LARGEST_GROUP * rows:
            continue
        if np.mean([str(level).count(" ") for level in cells.levels[:_MANY_KEYS]]) >= _SENTENCE_SPACES:
            continue
        labels = target.codes if isinstance(target, Coded) else target
        is_named, is_likely = _is_named_as_key(column), _looks_like_key(column, all_rows)
        spread, is_small = spread_within(groups, target), len(groups) <= _SMALL_GROUP * count
        if not is_likely and spread > _ALIKE:
            continue
        if column.type == "number" and not is_named and not _is_arbitrary(groups, labels):
            continue
        is_constant = disagreement_within(groups, labels) <= _CONSTANT
        is_recognisable = any(one <= _ALIKE for one in _feature_spreads(sample, column.name, groups, known))
        if not is_likely and (not is_recognisable or _are_copies(sample, groups, known)):
            continue
        if not (is_likely or is_small):  # Twenty speakers look the same as twenty species.
            doubted = doubted or (column.name if is_constant else None)
            continue
        # One sign alone fits a plain category too, such as the product that sets a price.
        is_leak = spread <= _ALIKE and sum(map(bool, (is_named, is_small, is_constant, is_recognisable))) >= 2
        if is_leak or (column.name not in sample.features and (is_named or spread <= _RELATED or is_recognisable)):
            is_visit = is_constant or _names_individuals(column) or len(groups) <= _VISITS * count
            stays = column.name in sample.features and not is_named and (column.type == "category" or not is_likely)
            outranks_date = bool(is_leak and is_visit and is_likely)
            return _Key(column.name, key_hashes(cells), outranks_date, stays), None
        if doubted is None and spread <= (_RELATED if is_named else _ALIKE):
            doubted = column.name
    return None, doubted


def _is_arbitrary(groups: Array, labels: Array) -> bool:
    """Whether neighbouring numbers have unrelated targets, unlike neighbouring ages or doses."""
    in_order = ranks(labels)[np.unique(groups, return_index=True)[1]]
    return bool(np.mean(np.diff(in_order) ** 2) > 1.5 * in_order.var())  # By chance it is twice the variance.


def _are_copies(sample: _Sample, groups: Array, known: Array) -> bool:
    """Whether many rows have the features of the one before them in their group. Copies are kept together anyway."""
    order = np.argsort(groups, kind="stable")
    is_same = np.ones(len(order) - 1, bool)
    for values in (sample.columns[name][known] for name in sample.features if name in sample.columns):
        cells = (values.codes if isinstance(values, Coded) else np.nan_to_num(values))[order]
        is_same &= cells[1:] == cells[:-1]
    return bool(is_same[np.diff(groups[order]) == 0].mean() >= _COPIED_SHARE)


def _feature_spreads(sample: _Sample, key: str, groups: Array, known: Array) -> Iterator[float]:
    """Of features with so many values that a model could tell a key's rows by them."""
    for name in sample.features:
        if name != key and (values := sample.columns.get(name)) is not None:
            values = values[known]
            if len(np.unique(values.codes if isinstance(values, Coded) else values)) >= _LEAST_KEYS:
                yield spread_within(groups, values)


def _by_key(spec: JobSpec, key: _Key) -> JobSpec:
    split = spec.split.changed(key=key.name)
    if spec.split.given & {"validation", "test"}:
        return spec.changed(split=split)
    # A share is a range of hashes, in which few keys may leave no row or too many. It then ends after a key.
    hashes, start = np.sort(key.hashes), 0.0
    for part in ("test", "validation"):
        later, wanted, share = hashes[hashes >= start], round(DEFAULT_SHARE * len(hashes)), DEFAULT_SHARE
        if not wanted / 2 <= np.count_nonzero(later < start + share) <= 2 * wanted:
            share = round(float(later[wanted - 1]) - start + 1e-6, 6)
        split, start = split.changed(**{part: share}), start + share
    return _refitted(spec.changed(split=split))


def _with_copies(spec: JobSpec, job: JobSpec, dataset: Dataset, table: Callable[[], Path]) -> JobSpec:
    """`job` has its features. Many copies of each row may be a price list, all of which must be learned."""
    grouped, features = spec.changed(split=spec.split.changed(group_copies=True)), columns_of(dataset, job.features)
    most_cases = dataset.rows / FEW_REPEATS
    could_be_list = all(one.distinct is not None and one.distinct < most_cases for one in features)
    if spec.split.given or not could_be_list or dataset.rows * len(features) > _MOST_CELLS:
        return grouped
    reader = FeatureReader(table(), dataset, features)
    originals = copy_groups(reader, read_labelled(reader, columns_of(dataset, job.targets), job.task))
    return grouped if originals is None or len(np.unique(originals)) >= most_cases else _refitted(grouped)


def _refitted(spec: JobSpec) -> JobSpec:
    """The user did not ask for a model that has never met a fifth of the keys or cases."""
    return spec if spec.hyperparameters.schedule.type == "plateau" else spec.filled(refit=True)


def _about_key(name: str | None) -> list[Notice]:
    if name is None:
        return []
    message = (
        f"Rows that share a {quoted(name)} are alike, and lie on both sides of the split. If the model will be asked "
        f"about new ones, the scores are too good: set split.key to {quoted(name)}."
    )
    return [warning("split_in_doubt", message, name)]


def _about_date(name: str | None) -> list[Notice]:
    if name is None:
        return []
    message = (
        f"The target changes along {quoted(name)}, but rows were held out at random. If the model will be asked about "
        f"later rows, the scores are too good: set split.order_by to {quoted(name)}. If not, set split.random."
    )
    return [warning("split_in_doubt", message, name)]
