"""The routes, as one ASGI app."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from time import time

from fastapi import FastAPI
from fastapi.telemetry import TelemetryConfig
from fastapi_offline import FastAPIOffline
from starlette.requests import Request
from starlette.responses import Response
from starlette.staticfiles import StaticFiles
from starlette.websockets import WebSocket

from groundwire.services.http.access import AccessControl
from groundwire.services.http.bodies import json_response
from groundwire.services.http.bounded_sockets import BoundedSockets
from groundwire.services.http.callers import Callers
from groundwire.services.http.check import check
from groundwire.services.http.endings import ProperEndings, Requests
from groundwire.services.http.errors import EXPECTED_ERRORS, ApiError, respond_to_error
from groundwire.services.http.live.recent import RecentStreams
from groundwire.services.http.live.recording import RecordingTransport
from groundwire.services.http.live.topics import TopicTails
from groundwire.services.http.openapi import openapi_document
from groundwire.services.http.pages import CONSOLE_FOLDER, console_caller, console_examples, console_page
from groundwire.services.http.proxy.endpoints import APIS, Proxy
from groundwire.services.http.reviews import ReviewRoutes, keeping
from groundwire.services.http.sockets import StreamsSocket
from groundwire.services.review.keeper import Reviews
from groundwire.services.settings import Settings
from groundwire.streaming.client.errors import ShuttingDown
from groundwire.streaming.transport import Transport

_TRACED = ("/v1/check", "/v1/streams", *(f"/v1{api.path}" for api in APIS))
_TELEMETRY: TelemetryConfig = {
    "exclude": lambda scope: scope["path"] not in _TRACED,
    "operation_spans": False,
    "logs": False,  # an exception's message could quote a user's text
}
_LAST_EVENTS_SECONDS = 1.0


def create_app(
    transport: Transport,
    settings: Settings,
    ready: Callable[[], bool | Awaitable[bool]],
    reviews: Reviews | None = None,
) -> FastAPI:
    """The caller closes `transport`. `ready` runs on the event loop, so it must not block.

    `await app.state.drain(seconds)` lets the open requests finish, and then ends the rest.
    """
    settings.require_key_off_loopback()  # a replica's environment may lack the key that the head has
    live, requests = RecentStreams(), Requests()
    tails = TopicTails(settings.connection, live) if settings.connection else None
    if not tails:
        transport = RecordingTransport(
            transport, [live.saw, *([keeping(reviews, settings)] if reviews else [])]
        )
    callers = Callers(transport, settings)
    proxy = Proxy(callers, settings)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        await proxy.close()
        if tails:
            await asyncio.to_thread(tails.close)

    async def drain(seconds: float) -> None:
        requests.closing.set()
        if not await requests.finished(seconds):
            callers.fail_all(ShuttingDown, "The service is shutting down, so nothing more is checked.")
            if not await requests.finished(_LAST_EVENTS_SECONDS):
                requests.cut()
                await requests.finished(_LAST_EVENTS_SECONDS)

    # Its Swagger UI loads from this service, not from a CDN.
    app = FastAPIOffline(
        title="Groundwire", lifespan=lifespan, static_url="/docs/assets", redoc_url=None, telemetry=_TELEMETRY
    )
    app.openapi = openapi_document  # type: ignore[method-assign]
    app.state.drain = drain
    app.add_middleware(AccessControl, keys=callers.keys)
    app.add_middleware(ProperEndings, requests=requests)
    app.add_middleware(BoundedSockets)
    for error in EXPECTED_ERRORS:
        app.add_exception_handler(error, respond_to_error)

    @app.post("/v1/check")
    async def check_record(request: Request) -> Response:
        return await check(request, callers.of(request), settings)

    @app.websocket("/v1/streams")
    async def streams(socket: WebSocket) -> None:
        await StreamsSocket(socket, callers.of(socket), settings, requests.closing).run()

    @app.get("/v1/recent")
    def recent(request: Request, find: str = "") -> Response:  # not `async`, so it runs on a thread
        if tails:
            tails.refresh()
        return json_response(
            live.rows(time(), callers.of(request).tenant.name, find), headers={"cache-control": "no-store"}
        )

    @app.get("/v1/console/examples")
    def examples() -> Response:
        return json_response(console_examples())

    @app.get("/v1/console/caller")
    async def caller(request: Request) -> Response:
        about = console_caller(callers.of(request).tenant, settings, bool(reviews))
        return json_response(about, headers={"cache-control": "no-store"})

    @app.get("/healthz")
    async def healthz() -> Response:
        return json_response({"status": "ok"})

    @app.get("/readyz")
    async def readyz() -> Response:
        answer = not requests.closing.is_set() and ready()
        if not (await answer if inspect.isawaitable(answer) else answer):
            raise ApiError(
                503, "not_ready", "The service is starting or stopping, or cannot reach a detector or Kafka."
            )
        return json_response({"status": "ready"})

    app.router.routes.extend([*proxy.routes, *ReviewRoutes(reviews).routes])
    app.add_route("/", console_page, ["GET"])
    app.mount("/console", StaticFiles(directory=CONSOLE_FOLDER))
    return app
