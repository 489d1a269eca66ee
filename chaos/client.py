"""HTTP/1.1 to one node, over kept connections. It never sends a request twice, so each one is in the history."""

from __future__ import annotations

import asyncio
import json
import time
from asyncio import StreamReader, StreamWriter

from .history import NO_REPLY, NOT_SENT, Json
from .host import LOOPBACK

# Longer than a node waits for an owner, and than a node stays frozen.
TIMEOUT_SECONDS = 10
# Well before the node closes an idle connection, which could cross with a request.
IDLE_SECONDS = 2


class Client:
    def __init__(self, port: int, key: str) -> None:
        self._port, self._key = port, key
        self._idle: list[tuple[float, StreamReader, StreamWriter]] = []

    async def json(
        self, path: str, body: Json | None = None, key: str | None = None, method: str = ""
    ) -> tuple[int, Json]:
        status, content = await self.send(path, body, key, method)
        return status, json.loads(content) if content.startswith(b"{") else {}

    async def send(
        self,
        path: str,
        body: Json | None = None,
        key: str | None = None,
        method: str = "",
        seconds: float = TIMEOUT_SECONDS,
    ) -> tuple[int, bytes]:
        """By default a GET or, with a body, a POST. The status may be `NOT_SENT` or `NO_REPLY`."""
        content = b"" if body is None else json.dumps(body).encode()
        head = [f"{method or ('GET' if body is None else 'POST')} {path} HTTP/1.1", f"Host: {LOOPBACK}:{self._port}"]
        head += [f"Authorization: Bearer {self._key}", "Content-Type: application/json"]
        head += [f"Content-Length: {len(content)}", *([f"Idempotency-Key: {key}"] if key else [])]
        try:
            reader, writer = self._kept() or await asyncio.wait_for(
                asyncio.open_connection(LOOPBACK, self._port), seconds
            )
        except (OSError, asyncio.TimeoutError):
            return NOT_SENT, b""
        is_kept = False
        try:
            writer.write("\r\n".join([*head, "", ""]).encode() + content)
            status, content, is_kept = await asyncio.wait_for(read_reply(reader), seconds)
        except (OSError, EOFError, asyncio.TimeoutError):
            return NO_REPLY, b""
        finally:
            if is_kept:
                self._idle.append((time.monotonic(), reader, writer))
            else:
                writer.close()
        return status, content

    def _kept(self) -> tuple[StreamReader, StreamWriter] | None:
        while self._idle and time.monotonic() - self._idle[0][0] > IDLE_SECONDS:
            self._idle.pop(0)[2].close()
        while self._idle:
            _, reader, writer = self._idle.pop()
            if not (reader.at_eof() or writer.is_closing()):
                return reader, writer
            writer.close()
        return None


async def read_reply(reader: StreamReader) -> tuple[int, bytes, bool]:
    """The status, the body, and whether the connection can be used again."""
    first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().lower().strip().split("\r\n")
    headers = dict(line.split(": ", 1) for line in lines)
    if headers.get("transfer-encoding") == "chunked":
        chunks = []
        while size := int(await reader.readuntil(b"\r\n"), 16):
            chunks.append((await reader.readexactly(size + 2))[:-2])
        await reader.readexactly(2)
        content = b"".join(chunks)
    else:
        content = await reader.readexactly(int(headers["content-length"]))
    return int(first.split()[1]), content, headers.get("connection") != "close"
