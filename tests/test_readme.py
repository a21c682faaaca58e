import json
import re
import subprocess
from pathlib import Path

import pytest

from tests.service import Service

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def test_the_first_screen_leads_to_a_prediction(tmp_path):
    commands = re.findall(r"^curl .*", (ROOT / "README.md").read_text(), re.MULTILINE)
    with Service(tmp_path, "--workers", "1") as service:
        for command in commands:
            local = command.replace("localhost:8000", f"localhost:{service.port}")
            answer = subprocess.check_output(f"{local} --silent --fail-with-body --noproxy '*'", shell=True, cwd=ROOT)
    # The flats were made as 150 + 8.5 an area in the north + 120 if built after 2000, plus noise.
    assert json.loads(answer)["predictions"] == pytest.approx([865], abs=60)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
