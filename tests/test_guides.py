"""The Python of each guide, run in order."""

import re
from pathlib import Path

import pytest

from tests.service import Service

GUIDES = sorted((Path(__file__).parents[1] / "docs/guides").glob("*.md"))


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("guides"), "--workers", "1") as service:
        yield service


def python_of(page):
    """With all else blanked out, so that a traceback shows the page's own lines."""
    parts = re.split(r"(?<=^```python\n)(.*?)(?=^```)", page.read_text(), flags=re.DOTALL | re.MULTILINE)
    assert len(parts) > 1, "The guide has no Python."
    return "".join(part if at % 2 else "\n" * part.count("\n") for at, part in enumerate(parts))


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.stem)
def test_a_guide_runs(page, service, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FITD_URL", service.url)
    monkeypatch.delenv("FITD_TOKEN", raising=False)
    exec(compile(python_of(page), page, "exec"), {})
