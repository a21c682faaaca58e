import pytest

from tests.sweeps.samples import stored, table


@pytest.fixture(scope="session")
def local(tmp_path_factory):
    return table(tmp_path_factory.mktemp("sweeps"))


@pytest.fixture
def data(db, local):
    return stored(db, local)
