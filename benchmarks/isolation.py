"""The same conditions for everyone: no BLAS overrides, no telemetry, and a network with loopback alone."""

import os
import sys

from tests.loopback import is_alone, namespace

BLAS_OVERRIDES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",  # H2O
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "ORT_DISABLE_TELEMETRY": "1",
}
_ENTERED = "BENCHMARKS_ENTERED"


def enter() -> None:
    """Start this command again under those conditions; without the namespace where the system gives none."""
    if _ENTERED in os.environ:
        return
    variables = {name: value for name, value in os.environ.items() if name not in BLAS_OVERRIDES}
    command = [*namespace(), sys.executable, *sys.orig_argv[1:]]
    os.execvpe(command[0], command, variables | NO_TELEMETRY | {_ENTERED: "1"})


def is_isolated() -> bool:
    """Whether a peer that calls out by default may run."""
    return is_alone() and NO_TELEMETRY.items() <= os.environ.items()
