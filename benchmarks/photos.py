"""`auto` on photos: its error beside a linear model on ResNet-50, and its time beside a script with its encoder."""

import math
import os
import subprocess
import sys
from base64 import b64encode
from collections.abc import Iterator
from io import BytesIO
from statistics import mean
from time import perf_counter
from zipfile import ZipFile

from huggingface_hub import try_to_load_from_cache

from benchmarks import peers, photo_sets
from benchmarks.rows import Row, Verdict, against, at_most, number, unequal
from benchmarks.run import Run, finished, scratch, serve
from fitd_workers.pretrained.recipes import ABOUT, RECIPES
from tests.service import Service

RESNET, ENCODER = "microsoft/resnet-50@34c2154c194f829b11125337b98c8f5f9965ff19", RECIPES["picture"]
PEER, SCRIPT = "ResNet-50, linear", "transformers script"


def measure(run: Run) -> Iterator[Row]:
    name, _, revision = RESNET.partition("@")
    if not ((ENCODER.folder / ABOUT).exists() and try_to_load_from_cache(name, "model.safetensors", revision=revision)):
        yield Row("photos", "", f"left out: first run `fitd download` and `hf download {name} --revision {revision}`")
        return
    ratios, timed = [], None
    with serve(HF_HUB_OFFLINE="1") as service:
        for name, content in photo_sets.sets(run):
            if isinstance(content, str):
                yield Row(f"error: {name}", "", content)
                continue
            (seconds, error, tested), (_, theirs) = _on_fitd(service, content), _script(content, RESNET)
            ratios.append(error / max(theirs, 1 / tested))
            verdicts, note = [Verdict(f"{number(ratios[-1])}x")], f"{tested} test pictures"
            yield Row(f"error: {name}", "%", 100 * error, {PEER: 100 * theirs}, verdicts, note)
            timed = timed or _time_row(name, content, seconds, error, tested)
    yield Row(f"error: mean ratio of {len(ratios)} sets", "", "", {}, [at_most(mean(ratios), 0.65)])
    yield timed


def _time_row(name: str, content: bytes, seconds: float, error: float, tested: int) -> Row:
    """The accuracy is equal unless fitd's is lower by more than a standard error."""
    their_seconds, theirs = _script(content, ENCODER.source)
    work, note = f"{name}, from upload to a served model", f"error {error:.1%}, peer {theirs:.1%}"
    row = against(work, "s", seconds, {SCRIPT: their_seconds}, 1.5, note)
    return row if error <= theirs + math.sqrt(theirs * (1 - theirs) / tested) else unequal(row)


def _on_fitd(service: Service, content: bytes) -> tuple[float, float, int]:
    """The seconds, the test error and the number of test pictures."""
    archive, began = ZipFile(BytesIO(content)), perf_counter()
    job = finished(service, service.upload(content, "photos.zip"), "label")
    service.predict(job, [{"image": b64encode(archive.read(archive.namelist()[0])).decode()}])
    assert all(one["code"] != "no_pretrained_encoder" for one in job["warnings"]), job["warnings"]
    return perf_counter() - began, 1 - job["metrics"]["test"]["accuracy"], job["metrics"]["test"]["rows"]


def _script(content: bytes, model: str) -> tuple[float, float]:
    with scratch() as folder:
        (path := folder / "photos.zip").write_bytes(content)
        command, began = [sys.executable, peers.FOLDER / "photos_script.py", path, model], perf_counter()
        printed = subprocess.check_output(command, env=os.environ | {"HF_HUB_OFFLINE": "1"})
        return perf_counter() - began, float(printed)
