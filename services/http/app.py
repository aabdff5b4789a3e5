"""The routes, as one ASGI app."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from fastapi import FastAPI
from fastapi.telemetry import TelemetryConfig
from fastapi_offline import FastAPIOffline
from starlette.requests import Request
from starlette.responses import Response
from starlette.staticfiles import StaticFiles
from starlette.websockets import WebSocket

from groundwire.services.http.access import AccessControl
from groundwire.services.http.bodies import as_object, json_response, read_body
from groundwire.services.http.check import check
from groundwire.services.http.errors import EXPECTED_ERRORS, ApiError, respond_to_error
from groundwire.services.http.live.recording import RecordingTransport
from groundwire.services.http.live.topics import TopicTails
from groundwire.services.http.openapi import openapi_document
from groundwire.services.http.pages import CONSOLE_FOLDER, console_examples, console_page
from groundwire.services.http.proxy.endpoints import APIS, Proxy
from groundwire.services.http.sockets import StreamsSocket
from groundwire.services.settings import Settings
from groundwire.streaming.client.client import Client
from groundwire.streaming.transport import Transport

_TRACED = ("/v1/check", "/v1/streams", *(f"/v1{api.path}" for api in APIS))
_TELEMETRY: TelemetryConfig = {
    "exclude": lambda scope: scope["path"] not in _TRACED,
    "operation_spans": False,
    "logs": False,  # an exception's message could quote a user's text
}


def create_app(
    transport: Transport, settings: Settings, ready: Callable[[], bool | Awaitable[bool]]
) -> FastAPI:
    """The caller closes `transport`. `ready` runs on the event loop, so it must not block."""
    settings.require_key_off_loopback()  # a replica's environment may lack the key that the head has
    live: TopicTails | RecordingTransport
    if settings.connection:
        live = TopicTails(settings.connection)
    else:
        live = transport = RecordingTransport(transport)
    client, proxy = Client(transport, timeout=settings.verdict_seconds), Proxy(transport, settings)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        await proxy.close()
        if isinstance(live, TopicTails):
            await asyncio.to_thread(live.close)

    # Its Swagger UI loads from this service, not from a CDN.
    app = FastAPIOffline(
        title="Groundwire", lifespan=lifespan, static_url="/docs/assets", redoc_url=None, telemetry=_TELEMETRY
    )
    app.openapi = openapi_document  # type: ignore[method-assign]
    app.add_middleware(AccessControl, key=settings.api_key)
    for error in EXPECTED_ERRORS:
        app.add_exception_handler(error, respond_to_error)

    @app.post("/v1/check")
    async def check_record(request: Request) -> Response:
        return json_response(await check(client, as_object(await read_body(request, settings.body_bytes))))

    @app.websocket("/v1/streams")
    async def streams(socket: WebSocket) -> None:
        await StreamsSocket(socket, transport, settings).run()

    @app.get("/v1/recent")
    def recent() -> Response:  # not `async`, so it runs on a thread
        return json_response(live.rows(), headers={"cache-control": "no-store"})

    @app.get("/v1/console/examples")
    def examples() -> Response:
        return json_response(console_examples())

    @app.get("/healthz")
    async def healthz() -> Response:
        return json_response({"status": "ok"})

    @app.get("/readyz")
    async def readyz() -> Response:
        answer = ready()
        if not (await answer if inspect.isawaitable(answer) else answer):
            raise ApiError(503, "not_ready", "The detector is starting, or cannot be reached.")
        return json_response({"status": "ready"})

    app.router.routes.extend(proxy.routes)
    app.add_route("/", console_page, ["GET"])
    app.mount("/console", StaticFiles(directory=CONSOLE_FOLDER))
    return app
