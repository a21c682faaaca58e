"""What a task is given, in whichever process it runs."""

from fitd.runtime.settings import Settings
from fitd.store.database import Database
from fitd_app.prediction.cache import ModelCache


class TaskContext:
    def __init__(self, settings: Settings, model_cache_bytes: int) -> None:
        self.db = Database(settings)
        self.models = ModelCache(self.db, model_cache_bytes)
