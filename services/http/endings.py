"""Gives a proper ending to a response that the app behind it leaves unfinished."""

import asyncio

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from groundwire.services.http.errors import ApiError
from groundwire.services.http.proxy.codecs.codec import Codec
from groundwire.streaming.faults import log_fault

SERVICE_RESTART = 1012  # a WebSocket's close code


class Ending:
    """Stands between an app and `send`."""

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._scope, self._receive, self._send = scope, receive, send
        self._has_begun = self._has_events = self.is_over = False

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self._has_begun = True
            self._has_events = "event-stream" in Headers(raw=list(message.get("headers", ()))).get(
                "content-type", ""
            )
        self.is_over |= message["type"] == "websocket.close" or (
            message["type"] == "http.response.body" and not message.get("more_body")
        )
        await self._send(message)

    async def end(self, error: ApiError) -> None:
        """Any other body is left cut, so that the caller cannot take it for a whole one."""
        if self.is_over:
            return
        if self._scope["type"] == "websocket":
            await self._send({"type": "websocket.close", "code": SERVICE_RESTART})
        elif not self._has_begun:
            await error.response()(self._scope, self._receive, self._send)
        elif self._has_events:
            await self._send(
                {"type": "http.response.body", "body": b"\n\n" + Codec.frame(Codec.error_event(error.body))}
            )


class Requests:
    """The API's open requests, and how they end when the service stops."""

    def __init__(self) -> None:
        self.closing = asyncio.Event()
        self.deadlines: set[asyncio.Timeout] = set()

    async def finished(self, seconds: float) -> bool:
        """Waits for them, that long at most."""
        deadline = asyncio.get_running_loop().time() + seconds
        while self.deadlines and asyncio.get_running_loop().time() < deadline:
            await asyncio.sleep(0.05)
        return not self.deadlines

    def cut(self) -> None:
        for deadline in self.deadlines:
            if not deadline.expired():
                deadline.reschedule(0)


class ProperEndings:
    """ASGI middleware: for an exception, and for a request that comes or goes on after it is too late."""

    def __init__(self, app: ASGIApp, requests: Requests) -> None:
        self._app, self._requests = app, requests

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        ending, deadline = Ending(scope, receive, send), asyncio.timeout(None)
        stopping = ApiError(503, "shutting_down", "The service is shutting down.")
        if self._requests.closing.is_set() and scope["path"].startswith("/v1/"):
            await ending.end(stopping)
            return
        try:
            async with deadline:
                self._requests.deadlines.add(deadline)
                await self._app(scope, receive, ending.send)
        except Exception as error:
            if not deadline.expired():
                log_fault(error)
            fault = ApiError(500, "internal_error", "The service failed. Its log has the place.")
            await ending.end(stopping if deadline.expired() else fault)
        finally:
            self._requests.deadlines.discard(deadline)
