"""A frozen pretrained network, which turns one text or picture into an embedding."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol, TypeVar

import numpy as np
from pydantic import Field, PrivateAttr

from fitd.columns import Array
from fitd.pretrained.attachment import Attachment
from fitd.pretrained.runtime import runner
from fitd.runtime import machine
from fitd.specs.base import Schema

Item = TypeVar("Item", bytes, Array)
_FEW_ROWS = 4  # are done before threads would have started


class Embedder(Protocol):
    """A worker's way to embed, which remembers its results and can be cancelled."""

    def __call__(
        self, network: "Network", items: Sequence[Any], prepare: Callable[[Any], Array], variant: str
    ) -> Array: ...


class Network(Schema):
    """Each row goes through it alone. So there is no padding, and no row's embedding depends on its neighbours."""

    name: str  # on the hub, or its folder's
    revision: str | None = None  # the hub's commit
    width: int = Field(ge=1, le=2**16)
    graph: Attachment  # ONNX, from "input", [1, ...], to float32 [1, width]
    tokenizer: Attachment | None = None
    _embedder: Embedder | None = PrivateAttr(None)

    @property
    def attachments(self) -> list[Attachment]:
        return [one for one in (self.graph, self.tokenizer) if one is not None]

    def embed_with(self, embedder: Embedder) -> None:
        self._embedder = embedder

    def embed(self, items: Sequence[Item], prepare: Callable[[Item], Array], variant: str = "") -> Array:
        """float32 [items, width]. `prepare` makes an item into the graph's input, without the first axis.

        A worker looks an embedding up by the item's content, so `variant` must name all else that `prepare` uses.
        """
        if self._embedder is not None:
            return self._embedder(self, items, prepare, variant)
        run, embeddings = runner(self.graph), np.empty((len(items), self.width), np.float32)

        def fill(rows: range) -> None:
            for row in rows:
                embeddings[row] = run(prepare(items[row]))

        if len(items) <= _FEW_ROWS:
            fill(range(len(items)))
        else:
            with ThreadPoolExecutor(threads := machine.cores()) as pool:
                list(pool.map(fill, (range(first, len(items), threads) for first in range(threads))))
        return embeddings

    def check(self, example: Array) -> bool:
        """Whether a network from an uploaded model is safe to run, and embeds this input."""
        try:
            embedding = runner(self.graph)(example)
            return embedding.shape == (self.width,) and bool(np.isfinite(embedding).all())
        except Exception:  # Those of ONNX Runtime and protobuf share no other base.
            return False


class Encoders(Protocol):
    """Where an encoding gets its network while it is fitted."""

    def get(self, recipe: str, *, required: bool) -> Network | None:
        """None if it cannot be had, of which the job warns. If it is `required`, the job fails instead."""
