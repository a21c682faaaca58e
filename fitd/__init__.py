"""fitd: a service that trains models on tables, text and pictures and serves their predictions."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fitd.client.client import Client
    from fitd.client.estimators import Classifier, Regressor
    from fitd.client.resources import JobFailed
    from fitd.errors import FitdError

__all__ = ["Classifier", "Client", "FitdError", "JobFailed", "Regressor"]

_HOMES = {
    "Classifier": "fitd.client.estimators",
    "Client": "fitd.client.client",
    "FitdError": "fitd.errors",
    "JobFailed": "fitd.client.resources",
    "Regressor": "fitd.client.estimators",
}


def __getattr__(name: str) -> object:
    """Loads a name at its first use, since every command and worker imports this package."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
