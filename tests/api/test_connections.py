"""What a client that goes silent or leaves may still cost."""

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from threading import Event
from types import SimpleNamespace

import pytest
import uvicorn
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from fitd_app.http import connections
from fitd_app.state import AppState, request_receive

SILENT = 0.3


async def app(scope, receive, send):
    """Answers as many bytes as the path says, after as many seconds as the query says."""
    try:
        await Request(scope, receive).body()
    except ClientDisconnect:
        return
    await asyncio.sleep(float(scope["query_string"] or 0))
    await Response(bytes(int(scope["path"][1:])))(scope, receive, send)


@pytest.fixture
def served(monkeypatch):
    monkeypatch.setattr(connections, "SILENT_SECONDS", SILENT)

    @asynccontextmanager
    async def served():
        config = uvicorn.Config(
            app, http=connections.Connection, lifespan="off", log_config=None, timeout_keep_alive=99
        )
        server = uvicorn.Server(config)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            serving = asyncio.ensure_future(server.serve([listener]))
            async with asyncio.timeout(30):
                reader, writer = await asyncio.open_connection(*listener.getsockname())
                while not server.server_state.connections:
                    await asyncio.sleep(0.01)
                yield reader, writer, server.server_state.connections
            writer.close()
            server.should_exit = True
            await serving

    return served


@pytest.mark.parametrize(
    ("start", "drip"),
    [
        (b"", b""),
        (b"GET /1 HTTP/1.1\r\n", b""),
        (b"GET /1 HTTP/1.1\r\nEndless: ", b"a"),
        (b"GET /1 HTTP/1.1\r\n\r\n", b"\r\n"),
        (b"POST /1 HTTP/1.1\r\nContent-Length: 9\r\n\r\n1", b""),
        (b"GET /30000000 HTTP/1.1\r\n\r\n", b""),
    ],
    ids=["nothing", "half a head", "a dripping head", "empty lines", "half a body", "an unread reply"],
)
def test_a_silent_connection_is_closed(served, start, drip):
    async def scenario():
        async with served() as (_, writer, open_ones):
            writer.write(start)
            while open_ones:
                await asyncio.sleep(0.05)
                writer.write(drip)

    asyncio.run(scenario())


def test_a_slow_body_a_slow_answer_and_a_pause_between_requests_are_no_silence(served):
    async def scenario():
        async with served() as (reader, writer, _):
            writer.write(b"POST /1?%f HTTP/1.1\r\nContent-Length: 40\r\n\r\n" % (2 * SILENT))
            for _ in range(40):
                await asyncio.sleep(SILENT / 20)
                writer.write(b"1")
            assert (await reader.readuntil(b"\0")).startswith(b"HTTP/1.1 200")
            await asyncio.sleep(2 * SILENT)
            writer.write(b"GET /1 HTTP/1.1\r\n\r\n")
            assert (await reader.readuntil(b"\0")).startswith(b"HTTP/1.1 200")

    asyncio.run(scenario())


def test_queued_work_is_dropped_when_its_client_leaves_and_running_work_is_finished():
    started, go, ran = Event(), Event(), []

    async def leave():
        await asyncio.to_thread(started.wait)
        return {"type": "http.disconnect"}

    async def scenario(in_pool):
        request_receive.set(leave)
        running = asyncio.ensure_future(in_pool(lambda: started.set() or go.wait()))
        await asyncio.sleep(0)
        with pytest.raises(ClientDisconnect):
            await in_pool(ran.append, "queued")
        go.set()
        assert await running

    with ThreadPoolExecutor(1) as pool:
        asyncio.run(scenario(partial(AppState.in_pool, SimpleNamespace(_pool=pool))))
    assert not ran
