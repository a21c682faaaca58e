import pytest

from tests.cluster import isolation

if not isolation.holds():
    raise pytest.UsageError("These tests start Ray only in a network namespace; run `make test-cluster`.")
