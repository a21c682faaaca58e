"""The encoders that fitd uses, and where their converted copies lie on this machine."""

from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Literal

from fitd.runtime.settings import Settings
from fitd.specs.base import Schema

# Weights come as safetensors alone, and no Python file is ever fetched.
FILES = ["*.json", "model.safetensors"]
GRAPH, TOKENIZER, ABOUT = "graph.onnx", "tokenizer.json", "about.json"


@dataclass(frozen=True)
class Recipe:
    noun: Literal["text", "picture"]
    default: str  # a name on the hub, "@" and a commit
    builder: str  # "module:function", from a folder of FILES to a `convert.Built`
    int8: bool  # Its matrix products take 8-bit numbers. If not, it stores 16 bits and computes in 32.
    version: int = 1  # Raise it when the builder's graph changes, so that converted copies are made anew.

    @property
    def variable(self) -> str:
        return f"FITD_{self.noun.upper()}_ENCODER"

    @property
    def source(self) -> str:
        """A name on the hub, a folder, or "off"."""
        return getattr(Settings(), f"{self.noun}_encoder") or self.default

    @property
    def folder(self) -> Path:
        """Of the converted copy. It lies beside the hub's own cache, so all services on a machine share it."""
        from huggingface_hub.constants import HF_ASSETS_CACHE

        source = self.source
        files = [(one.name, one.stat().st_size, one.stat().st_mtime) for one in sorted(Path(source).glob("*"))]
        key = sha256(repr((source, files, self.builder, self.int8, self.version)).encode()).hexdigest()
        return Path(HF_ASSETS_CACHE, "fitd", f"{self.noun}-{key[:20]}")


class About(Schema):
    """What a converted copy was made from."""

    name: str
    revision: str | None
    width: int
    original: Path  # the folder of FILES


_SENTENCES = "fitd_workers.pretrained.sentences:build"
RECIPES = {
    "picture": Recipe(
        "picture",
        "facebook/dinov2-small@ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "fitd_workers.pretrained.pictures:build",
        int8=False,  # It would be twice as fast, but a few large values spoil the rest, and models err more.
    ),
    "english": Recipe(
        "text", "sentence-transformers/all-MiniLM-L6-v2@1110a243fdf4706b3f48f1d95db1a4f5529b4d41", _SENTENCES, int8=True
    ),
    "multilingual": Recipe(
        "text",
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2@e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
        _SENTENCES,
        int8=True,
    ),
}
