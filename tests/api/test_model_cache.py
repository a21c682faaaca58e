from contextlib import closing

import pytest

from fitd.errors import NotFound
from fitd_app.prediction.cache import Library
from tests.api.samples import LINEAR, houses
from tests.postgres import settings_from


def test_the_least_recently_used_model_leaves_a_full_cache(fitd):
    dataset, settings = fitd.upload(houses()), settings_from({"FITD_DATA_DIR": fitd.data_dir})
    first, second, third = (fitd.train(dataset, "price", seed=seed, **LINEAR)["model"] for seed in range(3))
    roomy = Library(settings)
    library = Library(settings, cached_bytes=int(2.5 * roomy.load(first).nbytes))
    with closing(roomy.db), closing(library.db):
        kept = library.load(first)
        library.load(second)
        assert library.load(first) is kept
        library.load(third)
        assert [library.cached(one) is not None for one in (first, second, third)] == [True, False, True]
        with pytest.raises(NotFound):
            library.load("m_none")
