"""Hands on the upstream's reply byte for byte, and lets a copy of it be checked in the background."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing

import httpx2
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from groundwire.services.http.proxy.upstream import reply_headers

# An upstream's page must not run as the console's own, and nginx would buffer events.
_HEADERS = {"content-security-policy": "sandbox", "x-accel-buffering": "no"}


class Copy(httpx2.AsyncByteStream):
    """Writing never waits for the reader."""

    def __init__(self) -> None:
        self._parts: asyncio.Queue[bytes | None] | None = asyncio.Queue()

    def write(self, part: bytes | None) -> None:
        """None ends it."""
        if self._parts:
            self._parts.put_nowait(part)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while self._parts and (part := await self._parts.get()) is not None:
            yield part

    async def aclose(self) -> None:
        self._parts = None


class UntouchedReply(StreamingResponse):
    """Owns the upstream's reply, and closes it however this ends."""

    def __init__(self, reply: httpx2.Response, copy: Copy | None = None) -> None:
        kind = {"content-type": reply.headers["content-type"]} if "content-type" in reply.headers else {}
        super().__init__(self._parts(), reply.status_code, reply_headers(reply) | _HEADERS | kind)
        self._reply, self._copy = reply, copy

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            async with aclosing(self._reply):
                await super().__call__(scope, receive, send)
        finally:
            if self._copy:
                self._copy.write(None)

    async def _parts(self) -> AsyncIterator[bytes]:
        async for part in self._reply.aiter_bytes():
            if self._copy:
                self._copy.write(part)
            yield part
