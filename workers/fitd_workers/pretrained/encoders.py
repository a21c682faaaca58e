"""A job's pretrained encoders: fetched when an encoding asks, and run on its cores or its GPU."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from fitd.columns import Array
from fitd.pretrained.network import Network
from fitd.pretrained.runtime import runner
from fitd.specs.base import Notice
from fitd.specs.warnings import warning
from fitd_workers.pretrained.cache import EmbeddingCache, key_of
from fitd_workers.pretrained.fetching import NoEncoder, fetch
from fitd_workers.pretrained.recipes import RECIPES
from fitd_workers.training.monitor import Monitor
from fitd_workers.training.threads import in_threads

_PIECE_BYTES = 1500  # of items, for one thread: a picture, or some tens of milliseconds of text
_GPU_ITEMS, _GPU_BATCH = 2048, 64

Prepare = Callable[[Any], Array]


class JobEncoders:
    monitor: Monitor  # of the job that is using the data

    def __init__(self, table: Path, device: str) -> None:
        self._table, self._device = table, device
        self._found: dict[str, Network | NoEncoder] = {}  # by recipe
        self._originals: dict[str, tuple[str, Path]] = {}  # by the graph's hash: its builder, and its weights
        self._on_gpu: dict[str, Any] = {}  # torch modules, by the graph's hash
        self.warnings: list[Notice] = []

    def get(self, recipe: str, *, required: bool) -> Network | None:
        if recipe not in self._found:
            self._found[recipe] = self._fetch(recipe)
        found = self._found[recipe]
        if isinstance(found, Network):
            return found
        if required:
            raise found
        notice = warning("no_pretrained_encoder", f"The model does without an encoder. {found.detail}")
        if notice not in self.warnings:
            self.warnings.append(notice)
        return None

    def adopt(self, networks: Iterable[Network]) -> None:
        """Let a stored model's networks embed as the job's own do."""
        for network in networks:
            network.embed_with(self._embed)

    def _fetch(self, recipe: str) -> Network | NoEncoder:
        try:
            network, original = fetch(recipe, self.monitor.poll, self.monitor.stage)
        except NoEncoder as failure:
            self.monitor.stage(None)
            return failure
        self.monitor.stage(None)
        self.adopt([network])
        if self._device != "cpu" and original.is_dir():
            self._originals[network.graph.sha256] = RECIPES[recipe].builder, original
        return network

    def _embed(self, network: Network, items: Sequence[Any], prepare: Prepare, variant: str) -> Array:
        keys, digest = [key_of(item, variant) for item in items], network.graph.sha256
        cache = EmbeddingCache(self._table.with_name(f"{self._table.name}.{digest[:20]}"), network.width)
        with cache.opened(self.monitor.poll):
            if new := {key: item for key, item in zip(keys, items, strict=True) if key not in cache}:
                self.monitor.stage("embedding")
                embed = self._embed_on_gpu if digest in self._originals else self._embed_on_cpu
                new_keys, done = list(new), 0
                for embeddings in embed(network, list(new.values()), prepare):
                    cache.add(new_keys[done : (done := done + len(embeddings))], embeddings)
                self.monitor.stage(None)
            return cache.get(keys)

    def _embed_on_cpu(self, network: Network, items: list[Any], prepare: Prepare) -> Iterator[Array]:
        run = runner(network.graph)
        step = max(1, _PIECE_BYTES * len(items) // sum(1 + memoryview(item).nbytes for item in items))
        pieces = (items[at : at + step] for at in range(0, len(items), step))
        return in_threads(lambda piece: np.stack([run(prepare(item)) for item in piece]), pieces, self.monitor)

    def _embed_on_gpu(self, network: Network, items: list[Any], prepare: Prepare) -> Iterator[Array]:
        """With the weights that the graph was made from. Inputs of one shape go together, so none is padded."""
        import torch

        digest = network.graph.sha256
        if digest not in self._on_gpu:
            builder, original = self._originals[digest]
            self._on_gpu[digest] = resolve_name(builder)(original).module.eval().to(self._device)
        for start in range(0, len(items), _GPU_ITEMS):
            inputs = list(in_threads(prepare, items[start : start + _GPU_ITEMS], self.monitor))
            by_shape, embeddings = defaultdict(list), np.empty((len(inputs), network.width), np.float32)
            for row, one in enumerate(inputs):
                by_shape[one.shape].append(row)
            for rows in by_shape.values():
                for batch in (rows[at : at + _GPU_BATCH] for at in range(0, len(rows), _GPU_BATCH)):
                    self.monitor.poll()
                    stacked = torch.from_numpy(np.stack([inputs[row] for row in batch])).to(self._device)
                    with torch.inference_mode():
                        embeddings[batch] = self._on_gpu[digest](stacked).cpu().numpy()
            yield embeddings
