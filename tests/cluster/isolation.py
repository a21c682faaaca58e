"""The only conditions under which these tests start Ray.

Left alone, Ray posts usage reports (one even when they are off), asks cloud metadata addresses where it runs, finds
its own address by way of a public DNS server, and listens on every interface.
"""

import os
import secrets
from pathlib import Path

from platformdirs import user_cache_path

from tests import loopback

QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On Linux too, it keeps Ray on loopback.
    "RAY_AUTH_MODE": "token",
}
_BOOTSTRAP = "ray_bootstrap_config.yaml"  # With it in the home folder, Ray asks no metadata address.


def variables(home):
    """For a process that has not imported Ray yet. `home` is an empty folder with a short path, as it holds sockets."""
    (home / _BOOTSTRAP).write_text("{}\n")
    kept = {name: value for name, value in os.environ.items() if not (name.startswith("RAY_") or _is_proxy(name))}
    own = {"HOME": str(home), "RAY_TMPDIR": str(home), "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    own["RAY_worker_niceness"] = "0"  # At Ray's own 15, its tasks get almost no CPU while the machine is busy.
    return {"NUMBA_CACHE_DIR": str(user_cache_path("fitd"))} | kept | QUIET | own


def holds():
    return (
        loopback.is_alone()
        and QUIET.items() <= os.environ.items()
        and "RAY_AUTH_TOKEN" in os.environ
        and (Path.home() / _BOOTSTRAP).exists()
        and not any(map(_is_proxy, os.environ))
    )


def _is_proxy(name):
    return name.lower().endswith("_proxy")
