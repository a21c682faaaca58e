import pytest

from tests.api.samples import LINEAR, LOGISTIC, houses


@pytest.fixture(scope="session")
def dataset(api):
    return api.upload(houses())


@pytest.fixture(scope="session")
def regression(api, dataset):
    return api.train(dataset, "price", **LINEAR)


@pytest.fixture(scope="session")
def classifier(api, dataset):
    return api.train(dataset, "sold", **LOGISTIC)
