import pytest

from tests.exports.samples import mixed_rows


@pytest.fixture(scope="session")
def mixed(fitd):
    return fitd.upload(mixed_rows())
