"""Runs inside Ray Serve's own HTTP proxy, which alone sees a replica die or a caller stop reading."""

from contextlib import suppress

from starlette.datastructures import Headers
from starlette.middleware import Middleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from groundwire.services.cluster.pacing import PacedSockets
from groundwire.services.http.bounded_sockets import BoundedSockets
from groundwire.services.http.endings import Ending
from groundwire.services.http.errors import ApiError


class _LostReplicas:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or scope["path"].startswith("/-/"):  # Serve's own probes
            await self._app(scope, receive, send)
            return
        ending, is_serves_own = Ending(scope, receive, send), False

        async def pass_on(message: Message) -> None:
            nonlocal is_serves_own
            if message["type"] == "http.response.start" and message["status"] >= 400:
                # The upstream's errors are passed on as they are, with a policy that marks them.
                headers = Headers(raw=[(bytes(name), bytes(own)) for name, own in message["headers"]])
                is_json = "json" in headers.get("content-type", "")
                is_serves_own = not is_json and "content-security-policy" not in headers
            if not is_serves_own:
                await ending.send(message)

        await self._app(scope, receive, pass_on)
        with suppress(OSError, RuntimeError):  # the caller has left
            await ending.end(ApiError(503, "unreachable", "The service is starting, or a replica was lost."))


def middlewares() -> list[Middleware]:
    """For RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH. The last is the outermost."""
    return [Middleware(PacedSockets), Middleware(_LostReplicas), Middleware(BoundedSockets)]
