"""Request bodies in and files out, in bounded memory."""

import asyncio
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File, FormParser, parse_options_header
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse

from fitd.data.limits import MIB, check_bytes
from fitd.errors import InvalidInput, UnsupportedFile, quoted, suggestion
from fitd.specs.dataset import DatasetOptions
from fitd_app.http.access import authorize_again
from fitd_app.http.validation import parse_storable_json, validated

MAX_FIELD_BYTES = 4 * MIB  # `options` may give the types of 20,000 columns.
SEND_A_FILE = "send it as a multipart file named `file` (with curl: -F file=@data.csv)."


@dataclass(frozen=True)
class Upload:
    path: Path
    filename: str
    fields: dict[str, str]

    def options(self) -> DatasetOptions:
        given = parse_storable_json(self.fields.get("options", "{}").encode(), "`options`")
        return validated(DatasetOptions, given, under="options")


def header(request: Request, name: bytes) -> bytes:
    """Empty if absent. For the prediction path, as `request.headers` copies and searches a list."""
    headers: dict[bytes, bytes] = request.scope["headers_by_name"]
    return headers.get(name, b"")


def is_json_type(content_type: str) -> bool:
    """`curl -d` and `fetch` label JSON as something else."""
    return (
        "json" in content_type
        or not content_type
        or content_type.startswith(("application/x-www-form-urlencoded", "text/plain"))
    )


def is_multipart(request: Request) -> bool:
    """True for a multipart form and False for JSON."""
    return _names_multipart(header(request, b"content-type"))


@lru_cache(maxsize=16)
def _names_multipart(label: bytes) -> bool:
    content_type = label.decode("latin-1").lower()
    if content_type.startswith("multipart/form-data"):
        return True
    if is_json_type(content_type):
        return False
    raise UnsupportedFile(f"A body of type {quoted(content_type)} is not accepted; {SEND_A_FILE}")


class BodyReader:
    """A request's body as it arrives. One that declares too great a length is refused unread."""

    __slots__ = ("_limit", "_receive", "_received", "_scope", "ended")

    def __init__(self, request: Request, limit: int) -> None:
        self._receive, self._limit, self._received, self.ended = request.receive, limit, 0, False
        self._scope = request.scope
        check_bytes("The request", int(header(request, b"content-length") or 0), limit)

    async def read(self, least: int = MIB) -> bytes:
        """The next `least` bytes or a few more; fewer only at the end."""
        chunks, goal = [], self._received + least
        while not self.ended and self._received < goal:
            message = await self._receive()
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            chunks.append(message["body"])
            self._received += len(message["body"])
            self.ended = not message.get("more_body")
            check_bytes("The request", self._received, self._limit)
        await authorize_again(self._scope)
        return b"".join(chunks)

    async def read_all(self) -> bytes:
        return await self.read(self._limit + 1)

    async def save(self, folder: Path, start: bytes = b"") -> Path:
        """`start` is what has been read already."""
        path = folder / "body"
        with path.open("wb") as file:
            file.write(start)
            await self.stream_to(file.write)
        return path

    async def stream_to(self, write: Callable[[bytes], object]) -> None:
        """Call `write` in a thread with each piece of the rest, while the next piece arrives."""
        piece = await self.read()
        while piece:
            writing = asyncio.get_running_loop().run_in_executor(None, write, piece)
            try:
                piece = await self.read()
            finally:
                await writing


async def save_form(request: Request, folder: Path, limit: int, fields: Collection[str] = ()) -> Upload:
    """Write the multipart `file` into `folder` as it arrives. `fields` names the text fields that may come with it."""
    if not is_multipart(request):
        raise InvalidInput(f"The request holds no file; {SEND_A_FILE}")
    reader, form = BodyReader(request, limit + MAX_FIELD_BYTES), _Form(fields)
    try:
        parser = FormParser(
            "multipart/form-data",
            form.take_field,
            form.take_file,
            form.end,
            boundary=parse_options_header(request.headers["content-type"])[1].get(b"boundary"),
            config={
                "UPLOAD_DIR": str(folder),
                "UPLOAD_DELETE_TMP": False,
                "MAX_MEMORY_FILE_SIZE": 0,
                "MAX_FIELD_SIZE": MAX_FIELD_BYTES,
            },
        )
        await reader.stream_to(parser.write)
    except FormParserError as error:
        if isinstance(error.__context__, OSError):
            raise error.__context__ from None
        raise InvalidInput(f"The multipart body cannot be read: {quoted(str(error))}.") from None
    return form.upload()


class _Form:
    def __init__(self, known: Collection[str]) -> None:
        self._known = ["file", *known]
        self._seen: set[str] = set()
        self._file: tuple[Path, str] | None = None
        self._fields: dict[str, str] = {}
        self._ended = False

    def take_field(self, field: Field) -> None:
        self._take_text(self._name(field.field_name), field.value or b"")

    def take_file(self, file: File) -> None:
        if file.in_memory:
            file.flush_to_disk()
        file.close()
        name, path = self._name(file.field_name), Path(os.fsdecode(file.actual_file_name or b""))
        if name == "file":
            self._file = path, (file.file_name or b"").decode(errors="replace")
        else:
            check_bytes(f"`{name}`", file.size, MAX_FIELD_BYTES)
            self._take_text(name, path.read_bytes())

    def end(self) -> None:
        self._ended = True

    def upload(self) -> Upload:
        if not self._ended:
            raise InvalidInput("The multipart body is cut short: its closing boundary is missing.")
        if self._file is None:
            raise InvalidInput(f"The request holds no file; {SEND_A_FILE}", loc=["file"])
        return Upload(*self._file, self._fields)

    def _name(self, given: bytes | None) -> str:
        name = (given or b"").decode(errors="replace")
        if name not in self._known:
            raise InvalidInput(f"Unknown form field {quoted(name)}; {suggestion(name, self._known)}")
        if name in self._seen:
            raise InvalidInput(f"`{name}` is given twice; a request takes one.", loc=[name])
        self._seen.add(name)
        return name

    def _take_text(self, name: str, content: bytes) -> None:
        try:
            if content:  # A browser's form sends its blank fields too.
                self._fields[name] = content.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise InvalidInput(f"`{name}` is not UTF-8 text.", loc=[name]) from None


def file_response(path: Path, headers: Mapping[str, str]) -> Response:
    """The file is opened here, so it may be deleted before the response is sent."""
    size = path.stat().st_size
    if size <= MIB:
        return Response(path.read_bytes(), headers=headers)
    file = path.open("rb")

    def contents() -> Iterator[bytes]:
        with file:
            yield from iter(lambda: file.read(MIB), b"")

    return StreamingResponse(contents(), headers={**headers, "content-length": str(size)})
