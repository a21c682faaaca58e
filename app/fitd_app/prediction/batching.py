"""Requests of one row that arrive in the same turn of the event loop share their NumPy calls."""

import asyncio
from dataclasses import dataclass, field

from fitd_app.prediction.cache import Loaded
from fitd_app.protocols.native import OwnJson, Reply

MAX_BODY_BYTES = 8192
MAX_WORK = 32e6  # rows × bytes of weights, so that a batch takes under a millisecond


@dataclass(slots=True)
class _Batch:
    bodies: list[bytes] = field(default_factory=list)
    replies: list[Reply | None] | None = None


class Together:
    def __init__(self) -> None:
        self._open: dict[tuple[str, OwnJson], _Batch] = {}

    async def answer(self, loaded: Loaded, skin: OwnJson, body: bytes) -> Reply:
        """The same bytes, or the same error, as `skin(loaded, body)`."""
        key = loaded.id, skin
        batch = self._open.get(key)
        if batch is None or len(batch.bodies) * loaded.work >= MAX_WORK:
            batch = self._open[key] = _Batch()
        place = len(batch.bodies)
        batch.bodies.append(body)
        await asyncio.sleep(0)  # Only the requests that have already arrived run meanwhile.
        if batch.replies is None:
            self._open.pop(key, None)
            batch.replies = skin.answer_lone_rows(loaded, batch.bodies)
        return batch.replies[place] or skin(loaded, body)
