import pytest

from tests.text.samples import install_toy_encoder


@pytest.fixture
def hub_cache(tmp_path_factory, monkeypatch):
    """An empty one, with no hub behind it, for this process and those that it starts."""
    home = tmp_path_factory.mktemp("huggingface")
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(home))
    for name in ("HF_HOME", "HF_HUB_CACHE", "HF_ASSETS_CACHE"):
        monkeypatch.setenv(name, str(home))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.delenv("FITD_TEXT_ENCODER")


@pytest.fixture
def toy_encoder(hub_cache, monkeypatch):
    monkeypatch.setenv("FITD_TEXT_ENCODER", "tests/toy")
    install_toy_encoder()
