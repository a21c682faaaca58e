"""One log format for the server and its workers."""

import logging


def configure() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s[%(process)d] %(message)s")
    logging.getLogger("fitd").setLevel(logging.INFO)
