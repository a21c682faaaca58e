"""An encoder from this machine's converted copy, which is made first if there is none."""

import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryFile

from fitd.errors import JobFailure
from fitd.pretrained.attachment import Attachment
from fitd.pretrained.network import Network
from fitd_workers.pretrained.recipes import ABOUT, GRAPH, RECIPES, TOKENIZER, About

_QUIET = dict.fromkeys(("HF_HUB_DISABLE_TELEMETRY", "HF_HUB_DISABLE_PROGRESS_BARS", "ORT_DISABLE_TELEMETRY"), "1")
_POLL_SECONDS = 0.05


class NoEncoder(JobFailure):
    code = "no_pretrained_encoder"


def fetch(name: str, poll: Callable[[], None], announce: Callable[[str], None]) -> tuple[Network, Path]:
    """The recipe's network, and the folder of its original weights. `announce` is told of a download."""
    recipe = RECIPES[name]
    if recipe.source == "off":
        raise NoEncoder(f"Pretrained {recipe.noun} encoders are off; unset {recipe.variable} where the workers run.")
    if not (recipe.folder / ABOUT).exists():
        announce(f"downloading the {recipe.noun} encoder")
        if reason := _convert(name, poll):
            way_out = f"run `fitd download` where the workers run, or set {recipe.variable} to a folder that holds it"
            short_name = Path(recipe.source.partition("@")[0]).name
            raise NoEncoder(f"The {recipe.noun} encoder {short_name} cannot be had ({reason}); {way_out}.")
    about, graph, tokenizer = _read(recipe.folder)
    network = Network(name=about.name, revision=about.revision, width=about.width, graph=graph, tokenizer=tokenizer)
    return network, about.original


def _convert(name: str, poll: Callable[[], None]) -> str | None:
    """Why it failed, if it did."""
    command = [sys.executable, "-P", "-m", "fitd_workers.pretrained.convert", name]
    env = os.environ | _QUIET | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    with (
        TemporaryFile() as output,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=env) as process,
    ):
        try:
            while process.returncode is None:
                poll()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL_SECONDS)
        finally:
            process.kill()
        output.seek(0)
        last_line = output.read().decode(errors="replace").strip().rpartition("\n")[2]
    return None if process.returncode == 0 else last_line or "its conversion was killed"


@lru_cache(2)
def _read(folder: Path) -> tuple[About, Attachment, Attachment | None]:
    """A worker's next job finds the network loaded."""
    tokenizer = Attachment.of((folder / TOKENIZER).read_bytes()) if (folder / TOKENIZER).exists() else None
    about = About.model_validate_json((folder / ABOUT).read_bytes())
    return about, Attachment.of((folder / GRAPH).read_bytes()), tokenizer
