"""Requests of one row that arrive in the same turn of the event loop share their NumPy calls."""

import asyncio
from dataclasses import dataclass, field, replace

from fitd_app.prediction.cache import LoadedModel
from fitd_app.prediction.predict import answer_inline, predict
from fitd_app.protocols.base import Reply, json_reply
from fitd_app.protocols.native import NativeProtocol
from fitd_app.watching.recorder import Watch

MAX_BODY_BYTES = 8192
MAX_WORK = 32e6  # rows × bytes of weights, so that a batch takes under a millisecond


@dataclass(slots=True)
class _Batch:
    bodies: list[bytes] = field(default_factory=list)
    replies: list[Reply | None] | None = None


class Batcher:
    def __init__(self) -> None:
        self._open: dict[tuple[Watch, NativeProtocol], _Batch] = {}

    async def answer(self, watch: Watch, loaded: LoadedModel, protocol: NativeProtocol, body: bytes) -> Reply | None:
        """What `answer_inline` would give, or raise, for the request alone."""
        key = watch, protocol
        batch = self._open.get(key)
        if batch is None or len(batch.bodies) * loaded.work_per_row >= MAX_WORK:
            batch = self._open[key] = _Batch()
        position = len(batch.bodies)
        batch.bodies.append(body)
        await asyncio.sleep(0)  # Only the requests that have already arrived run meanwhile.
        if batch.replies is None:
            self._open.pop(key, None)
            batch.replies = _answer_single_rows(watch, loaded, protocol, batch.bodies)
        return batch.replies[position] or answer_inline(watch, loaded, protocol, body)


def _answer_single_rows(
    watch: Watch, loaded: LoadedModel, protocol: NativeProtocol, bodies: list[bytes]
) -> list[Reply | None]:
    """Replies for the bodies of one row, from a single prediction. None leaves a body to be answered by itself."""
    reader = loaded.model.flat_rows
    replies: list[Reply | None] = [None] * len(bodies)
    singles = {position: rows[0] for position, rows in enumerate(map(reader.decode, bodies)) if len(rows) == 1}
    if not singles:
        return replies
    try:
        columns, sent = reader.columns(list(singles.values())), [bodies[at] for at in singles] if watch.log else []
        prediction = predict(watch, loaded, columns, protocol.options, sent, apart=True)
    except Exception:  # Whichever body caused it will raise it again.
        return replies
    for index, (position, row) in enumerate(singles.items()):
        own = prediction
        if prediction.warnings and len(singles) > 1:  # They do not tell which row they are about.
            own = replace(prediction, warnings=loaded.model.predict(reader.columns([row])).warnings)
        replies[position] = json_reply(loaded.id, own, slice(index, index + 1))
    return replies
