"""A worker process, as a supervisor starts it: its configuration is one line of JSON on stdin."""

import json
import os
import signal
import sys
import threading
from contextlib import closing, suppress
from pathlib import Path

from fitd_workers.supervisor.parent_watch import die_with_parent

_NICENESS = 5  # Predictions come first when the cores are full.


def _lower_priority() -> None:
    os.nice(_NICENESS)
    with suppress(OSError):  # When memory runs out, the kernel should kill a job's process and not the server.
        Path("/proc/self/oom_score_adj").write_text("500")


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the supervisor too, which then stops us.
    config = json.loads(sys.stdin.readline())
    _lower_priority()
    die_with_parent()

    # Imported only now, so that the libraries' threads inherit the low priority.
    from fitd.runtime.settings import Settings, configure_logging
    from fitd.store.database import Database
    from fitd_workers.runner import worker as claims
    from fitd_workers.runner.warming import Warming
    from fitd_workers.supervisor.shared_claims import SharedClaims

    configure_logging()
    stop, (interrupt, signalled) = threading.Event(), os.pipe()

    def begin_stop(*_: object) -> None:
        stop.set()
        os.write(signalled, b"!")

    warming = Warming(compiles=config["slot"] == 0)
    claims.prepare()  # Until here there is nothing to hand back, and SIGTERM ends the process at once.
    signal.signal(signal.SIGTERM, begin_stop)
    with closing(Database(Settings(**config["settings"]))) as db:
        shared_claims, when_idle = SharedClaims(config["shared_claims"]), warming.load_if_compiled
        claims.work(
            db, config["id"], config["device"], shared_claims, config["slot"], stop.is_set, interrupt, when_idle
        )


if __name__ == "__main__":
    main()
