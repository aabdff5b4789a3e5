"""Closes a WebSocket whose caller does not read."""

import asyncio
from contextlib import suppress

from starlette.types import ASGIApp, Message, Receive, Scope, Send

MOST_UNSENT_BYTES = 16_000_000
_FLUSH_SECONDS = 30
_POLICY_VIOLATION = 1008


class BoundedSockets:
    """ASGI middleware. It takes each message at once, so that none can pile up in a buffer behind it."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "websocket":
            await self._app(scope, receive, send)
            return
        socket = _Socket(receive, send)
        try:
            await self._app(scope, socket.inbox.get, socket.post)
            socket.outbox.put_nowait(None)
            await asyncio.wait([socket.writer], timeout=_FLUSH_SECONDS)
        finally:
            socket.reader.cancel()
            socket.writer.cancel()


class _Socket:
    def __init__(self, receive: Receive, send: Send) -> None:
        self.inbox: asyncio.Queue[Message] = asyncio.Queue(1)
        self.outbox: asyncio.Queue[Message | None] = asyncio.Queue()
        self._unsent, self._is_closed = 0, False
        self.reader = asyncio.create_task(self._read(receive))
        self.writer = asyncio.create_task(self._write(send))

    async def post(self, message: Message) -> None:
        if self._is_closed or self.writer.done():
            return
        self._unsent += message_size(message)
        self.outbox.put_nowait(message)
        if self._unsent > MOST_UNSENT_BYTES:
            self._is_closed = True
            for queue in (self.inbox, self.outbox):
                while not queue.empty():
                    queue.get_nowait()
            reason = f"more than {MOST_UNSENT_BYTES:,} bytes of events are unread"
            self.inbox.put_nowait({"type": "websocket.disconnect", "code": _POLICY_VIOLATION})
            self.outbox.put_nowait({"type": "websocket.close", "code": _POLICY_VIOLATION, "reason": reason})
        await asyncio.sleep(0)  # the writer's turn

    async def _read(self, receive: Receive) -> None:
        while True:
            message = await receive()
            if not self._is_closed:  # else dropped, as a caller that is stuck sending would never hear why
                await self.inbox.put(message)
            if message["type"] == "websocket.disconnect":
                return

    async def _write(self, send: Send) -> None:
        with suppress(OSError, RuntimeError):  # the caller has left
            while message := await self.outbox.get():
                await send(message)
                self._unsent -= message_size(message)


def message_size(message: Message) -> int:
    return len(message.get("text") or message.get("bytes") or "")
