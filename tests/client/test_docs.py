"""The examples of docs/client.md and docs/cli.md, run in order."""

import json
import os
import re
import subprocess
from pathlib import Path

from fitd.cli import main
from tests.service import FITD

DOCS = Path(__file__).parents[2] / "docs"


def examples(page, language):
    return "\n".join(re.findall(f"^```{language}\n(.*?)^```", (DOCS / page).read_text(), re.DOTALL | re.MULTILINE))


def test_the_clients_page(fitd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FITD_URL", fitd.url)
    monkeypatch.delenv("FITD_TOKEN", raising=False)
    exec(examples("client.md", "python"), names := {})
    assert names["job"].metrics.test.rmse < names["job"].metrics.baseline.rmse / 10
    assert {file.name for file in tmp_path.iterdir()} == {"loss.svg", "prices.onnx"}


def test_the_command_lines_page(fitd, tmp_path):
    env = fitd.env | {"PATH": f"{Path(FITD).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        ["sh", "-ec", examples("cli.md", "sh")], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "rents.csv").read_text().startswith("id,district,prediction,lower,upper")
    assert json.loads((tmp_path / "job.json").read_text())["metrics"]["test"]["r2"] > 0.99


def test_each_command_is_on_the_page():
    page = (DOCS / "cli.md").read_text()
    assert [name for name in main.list_commands(None) if not re.search(f"`(fitd )?{name}\\b", page)] == []
