import os

import pytest
from hypothesis import HealthCheck, settings

from tests.service import Service

pytest_plugins = ["tests.postgres"]
os.environ.update(FITD_TEXT_ENCODER="off", FITD_PICTURE_ENCODER="off")  # See tests/encoders.py.

settings.register_profile(
    "fitd", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("fitd")


@pytest.fixture(scope="session")
def fitd(tmp_path_factory):
    """A service on SQLite that all tests share: make no token in it, and leave no job running."""
    with Service(tmp_path_factory.mktemp("sqlite"), "--workers", "1") as service:
        yield service


@pytest.fixture(scope="session")
def fitd_on_postgres(tmp_path_factory, postgres):
    url = postgres.new_database()
    with Service(tmp_path_factory.mktemp("postgres"), "--workers", "1", FITD_DATABASE_URL=url) as service:
        yield service


@pytest.fixture(scope="session", params=["sqlite", "postgres"])
def api(request):
    """The shared service on each kind of database."""
    return request.getfixturevalue("fitd" if request.param == "sqlite" else "fitd_on_postgres")
