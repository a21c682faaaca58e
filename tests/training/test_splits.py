import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fitd.columns import Coded, coded
from fitd.sampling.splits import AtRandom, ByKey, ByOrder, key_hashes


@given(st.lists(st.integers(1, 200), min_size=1, max_size=6), st.floats(0.01, 0.5), st.integers(0, 99))
def test_each_class_is_held_out_in_proportion_and_keeps_a_training_row(sizes, share, seed):
    strata = np.random.default_rng(seed).permutation(np.repeat(np.arange(len(sizes)), sizes))
    held = AtRandom(strata, seed).hold_out(np.arange(len(strata)), share, len(strata))
    counts = np.bincount(strata[held], minlength=len(sizes))
    assert (counts < sizes).all()
    assert np.abs(counts - share * np.array(sizes)).max() <= len(sizes) + 1


def test_the_share_is_exact_and_the_seed_picks_the_rows():
    strata, rows = np.arange(1000) % 7, np.arange(1000)
    first, again, other = (AtRandom(strata, seed).hold_out(rows, 0.2, 1000) for seed in (1, 1, 2))
    assert first.sum() == other.sum() == 200
    assert first.tolist() == again.tolist() != other.tolist()


def test_random_folds_score_every_row_once_with_classes_spread_evenly():
    strata, rows = np.repeat([0, 1], [90, 10]), np.arange(100)
    folds = list(AtRandom(strata, 0).folds(rows, 5))
    assert sorted(np.concatenate([scoring for _, scoring in folds])) == list(rows)
    assert [(len(fitting), strata[scoring].sum()) for fitting, scoring in folds] == [(80, 2)] * 5


def test_a_key_has_the_same_place_in_every_dataset_and_release():
    as_numbers, as_text = coded(np.array([17.0, 3.0, np.nan])), Coded(np.array([1, 0], np.int32), ["3", "17"])
    assert key_hashes(as_numbers).tolist() == [*key_hashes(as_text).tolist(), 1]
    assert key_hashes(as_text).tolist() == [3225666107 / 2**32, 1752070969 / 2**32]


def test_keys_stay_together_in_parts_and_folds():
    keys, rows = np.arange(3000.0) % 1000, np.arange(3000)
    splitter = ByKey(key_hashes(coded(keys)))
    held = splitter.hold_out(rows, 0.2, 3000)
    assert abs(held.mean() - 0.2) < 0.04
    for one, other in [(rows[held], rows[~held]), *splitter.folds(rows, 4)]:
        assert len(other)
        assert not set(keys[one]) & set(keys[other])


def test_ordered_parts_and_folds_only_look_forward():
    moments, rows = np.random.default_rng(0).integers(0, 50, 400).astype(float), np.arange(400)
    held, folds = ByOrder(moments).hold_out(rows, 0.1, 400), list(ByOrder(moments).folds(rows, 3))
    assert 40 <= held.sum() < 60
    assert [len(fitting) for fitting, _ in folds] == sorted({len(fitting) for fitting, _ in folds})
    for earlier, later in [(rows[~held], rows[held]), *folds]:
        assert moments[earlier].max() < moments[later].min()
