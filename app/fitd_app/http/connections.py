"""Closes connections whose client has gone silent, and keeps their number within the limit of open files."""

import asyncio
import resource
from contextlib import suppress
from functools import cache
from time import monotonic

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

SILENT_SECONDS = 60.0
WANTED_OPEN_FILES = 10_240  # the most that macOS allows
RESERVED_FILES = 200  # for the database, the pool and the supervisor of the workers


def raise_file_limit() -> None:
    """The usual soft limit of 1,024 only protects programs that use `select`."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = WANTED_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, WANTED_OPEN_FILES)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


@cache
def most_connections() -> int:
    """Each may have a file open beside its socket."""
    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return max(16, ((WANTED_OPEN_FILES if soft == resource.RLIM_INFINITY else soft) - RESERVED_FILES) // 2)


class Connection(HttpToolsProtocol):
    """uvicorn times only the pause between two requests, not the wait for a head or a body, or for a reply to be read.

    A slow timer looks for progress, so that a request costs no timer of its own.
    """

    _body_pieces = 0
    _progress: object = None
    _silent_since = 0.0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._check()
        if len(self.connections) > most_connections():
            # The newcomer is among the waiting, and is the one to go if all the others are being served.
            waiting = (one for one in self.connections if isinstance(one, Connection) and one._waits_for_client())
            min(waiting, key=Connection._last_progress)._drop()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def on_body(self, body: bytes) -> None:
        self._body_pieces += 1
        HttpToolsProtocol.on_body(self, body)

    def _check(self) -> None:
        self._timer = self.loop.call_later(SILENT_SECONDS / 12, self._check)
        is_kept_alive = self.timeout_keep_alive_task is not None and not self.transport.get_write_buffer_size()
        if monotonic() - self._last_progress() > SILENT_SECONDS and not is_kept_alive:
            self._drop()

    def _waits_for_client(self) -> bool:
        cycle = self.cycle
        if cycle is None or cycle.response_complete or self.transport.get_write_buffer_size():
            return True
        return cycle.more_body and not (self.flow.read_paused or cycle.waiting_for_100_continue)

    def _last_progress(self) -> float:
        """A head counts when it begins and when it is whole, so sending it a byte at a time keeps nothing open."""
        cycle = self.cycle
        head_begun = cycle is not None and cycle.scope is not self.scope
        progress = cycle, head_begun, self._body_pieces, self.transport.get_write_buffer_size()
        if progress != self._progress or not self._waits_for_client():
            self._progress, self._silent_since = progress, monotonic()
        return self._silent_since

    def _drop(self) -> None:
        self.connections.discard(self)  # at once, as the next newcomer may arrive before `connection_lost`
        self.transport.abort()  # `close` would wait for an unread reply.
