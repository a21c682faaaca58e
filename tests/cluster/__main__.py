"""`python -m tests.cluster [PYTEST OPTIONS]`: these tests, with Postgres, the service and Ray in one namespace."""

import subprocess
import sys
import tempfile
from pathlib import Path

from tests import loopback
from tests.cluster import isolation

if not (namespace := loopback.namespace()):
    sys.exit("Ray is started only in a network namespace, and `unshare` with `ip` cannot make one here.")
with tempfile.TemporaryDirectory(prefix="fitd-ray-", dir="/tmp") as home:
    command = [*namespace, sys.executable, "-m", "pytest", Path(__file__).parent, *sys.argv[1:]]
    sys.exit(subprocess.run(command, env=isolation.variables(Path(home))).returncode)
