"""How a process is set up: the `FITD_*` variables, and the log format."""

import logging
from pathlib import Path

from platformdirs import user_data_path
from pydantic import ByteSize, Field, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="FITD_", env_ignore_empty=True, hide_input_in_errors=True)

    data_dir: Path = Field(default_factory=lambda: user_data_path("fitd"))
    database_url: SecretStr | None = None
    admin_token: SecretStr | None = None
    lease_seconds: float = Field(15, ge=0.1, le=86_400)
    checkpoint_seconds: float = Field(10, gt=0, le=1e9)
    turn_seconds: float = Field(30, gt=0, le=1e9)
    max_job_seconds: float | None = Field(None, gt=0, le=1e9)
    cache_size: ByteSize = ByteSize(10 * 10**9)
    text_encoder: str | None = None  # a name on the Hugging Face hub, a folder, or "off"
    picture_encoder: str | None = None

    @property
    def sqlite_file(self) -> Path:
        return self.data_dir.expanduser().absolute() / "fitd.db"


def configure_logging() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s[%(process)d] %(message)s")
    logging.getLogger("fitd").setLevel(logging.INFO)
