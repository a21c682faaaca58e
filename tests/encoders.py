"""Pretrained encoders are off in tests, but for those that ask for one."""

import os
from contextlib import nullcontext

import pytest

from fitd_workers.pretrained.fetching import NoEncoder, fetch
from fitd_workers.pretrained.recipes import RECIPES


def needs_encoder(monkeypatch, recipe):
    """Turns it on, also for a service that starts later. Without a download the test skips, and in CI it fails."""
    monkeypatch.delenv(RECIPES[recipe].variable, raising=False)
    try:
        return fetch(recipe, nullcontext, nullcontext)[0]
    except NoEncoder as failure:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(failure.detail)
