from contextlib import closing

import pytest

from fitd.errors import NotFound
from fitd_app.tasks import TaskContext
from tests.api.samples import LINEAR, houses
from tests.postgres import settings_from


def test_the_least_recently_used_model_leaves_a_full_cache(fitd):
    dataset, settings = fitd.upload(houses()), settings_from({"FITD_DATA_DIR": fitd.data_dir})
    first, second, third = (fitd.train(dataset, "price", seed=seed, **LINEAR)["model"] for seed in range(3))
    roomy = TaskContext(settings, 2**30)
    context = TaskContext(settings, model_cache_bytes=int(2.5 * roomy.models.load(first).nbytes))
    with closing(roomy.db), closing(context.db):
        kept = context.models.load(first)
        context.models.load(second)
        assert context.models.load(first) is kept
        context.models.load(third)
        assert [context.models.cached(one) is not None for one in (first, second, third)] == [True, False, True]
        with pytest.raises(NotFound):
            context.models.load("m_none")
