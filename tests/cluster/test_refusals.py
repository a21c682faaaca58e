"""They are in the namespace too, since a fault in one of these checks would start Ray."""

import sys

import pytest
from click.testing import CliRunner

from fitd.cli import main

POSTGRES = "postgresql://fitd@/never_reached?host=/nowhere"


@pytest.mark.parametrize(
    ("options", "variables", "words"),
    [
        (["--ray", "local"], {}, "'local' is not auto or the head's HOST:PORT"),
        (["--ray", ""], {}, "'' is not auto"),
        (["--ray", "auto"], {"RAY_ADDRESS": "local"}, "'local' is not auto"),
        (["--ray", "ray://127.0.0.1:10001"], {}, "run this on one of its nodes"),
        (["--ray", "auto"], {"FITD_DATABASE_URL": ""}, "needs Postgres"),
        (["--ray", "auto", "--device", "cuda:1"], {}, "Ray picks GPUs"),
        (["--ray", "auto"], {}, "pip install '.[ray]'"),
        (["--gpus", "0.5"], {}, "need --ray"),
    ],
)
def test_a_wrong_start_names_its_cause(tmp_path, monkeypatch, options, variables, words):
    monkeypatch.setitem(sys.modules, "ray", None)
    variables = {"FITD_DATA_DIR": str(tmp_path), "FITD_DATABASE_URL": POSTGRES} | variables
    done = CliRunner().invoke(main, ["worker", *options], env=variables)
    assert done.exit_code
    assert words in done.stderr
    assert not list(tmp_path.iterdir())
