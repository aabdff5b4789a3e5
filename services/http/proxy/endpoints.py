"""The proxy's routes: those that it guards, those that generate no text, and those that it refuses."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from functools import partial

import httpx2
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Message

from groundwire.services.http.bodies import as_object, json_response, read_body, validate, while_caller_waits
from groundwire.services.http.callers import Callers
from groundwire.services.http.errors import EXPECTED_ERRORS, ApiError
from groundwire.services.http.proxy.codecs.anthropic import AnthropicCodec
from groundwire.services.http.proxy.codecs.chat import ChatCodec
from groundwire.services.http.proxy.codecs.codec import Codec, Json, parse_reply, unknown_format
from groundwire.services.http.proxy.codecs.responses import ResponsesCodec
from groundwire.services.http.proxy.continuations import Continuations
from groundwire.services.http.proxy.events import has_events
from groundwire.services.http.proxy.request import Guarding, GuardOptions
from groundwire.services.http.proxy.stream import GuardedStream
from groundwire.services.http.proxy.untouched import Copy, UntouchedReply
from groundwire.services.http.proxy.upstream import Upstream, read_whole, reply_headers
from groundwire.services.http.proxy.whole import guard_whole
from groundwire.services.settings import Settings
from groundwire.streaming.events import encode
from groundwire.streaming.files.records import require_few

APIS: tuple[type[Codec], ...] = (ChatCodec, ResponsesCodec, AnthropicCodec)
TEXTLESS = ("/embeddings", "/moderations", "/rerank", "/messages/count_tokens", "/responses/input_tokens")
# These generate text, or fetch text that was stored before it was checked.
_UNGUARDED = (
    "completions complete chat responses messages batches audio threads conversations realtime".split()
)


class Proxy:
    def __init__(self, callers: Callers, settings: Settings) -> None:
        self._callers, self._settings = callers, settings
        self._configured = Upstream(settings.upstream, settings, callers.keys) if settings.upstream else None
        self._shadows: set[asyncio.Task[None]] = set()

    @property
    def routes(self) -> list[Route]:
        guard = self._shadow if self._settings.proxy_shadow else self._guard
        others = self._pass if self._settings.proxy_shadow else _refuse
        paths = (path for name in _UNGUARDED for path in (name, f"{name}/{{rest:path}}"))
        return [
            *(Route(f"/v1{api.path}", partial(guard, api), methods=["POST"]) for api in APIS),
            *(Route(f"/v1{path}", self._pass, methods=["POST"]) for path in TEXTLESS),
            *(Route(f"/v1/{path}", self._pass) for path in ("models", "models/{model:path}")),
            *(Route(f"/v1/{path}", others, methods=["GET", "POST", "DELETE"]) for path in paths),
        ]

    async def close(self) -> None:
        for task in self._shadows:
            task.cancel()
        if self._configured:
            await self._configured.close()

    async def _guard(self, api: type[Codec], request: Request) -> Response:
        body = as_object(await read_body(request, self._settings.body_bytes))
        if body.get("background"):
            raise ApiError(
                400, "not_guarded", "A `background` response is fetched later, and is not guarded."
            )
        guarding = self._guarding(request, api, body, body.pop("groundwire", None))
        call = partial(self._upstream.open, request)

        async def answer() -> Response:
            reply = await call(encode(body))
            if not reply.is_success:
                return UntouchedReply(reply)
            return await _guarded(reply, api, guarding, body, Continuations(call, api, body))

        return await while_caller_waits(request, answer())

    async def _shadow(self, api: type[Codec], request: Request) -> Response:
        data, guarding = await read_body(request, self._settings.body_bytes), None
        with suppress(*EXPECTED_ERRORS):  # a bad request is the upstream's to refuse
            body = as_object(data)
            if "groundwire" in body:
                options, data = body.pop("groundwire"), encode(body)
            else:
                options = None
            guarding = self._guarding(request, api, body, options)
        reply = await self._upstream.open(request, data)
        if not guarding or not reply.is_success:
            return UntouchedReply(reply)
        copy, kind = Copy(), {"content-type": reply.headers.get("content-type", "")}
        copied = httpx2.Response(200, headers=kind, stream=copy, request=reply.request)
        unused = Continuations(partial(self._upstream.open, request), api, body)
        self._shadows.add(
            task := asyncio.create_task(_guard_unseen(_guarded(copied, api, guarding, body, unused)))
        )
        task.add_done_callback(self._shadows.discard)
        return UntouchedReply(reply, copy)

    async def _pass(self, request: Request) -> Response:
        return UntouchedReply(
            await self._upstream.open(request, await read_body(request, self._settings.body_bytes))
        )

    def _guarding(self, request: Request, api: type[Codec], body: Json, options: object) -> Guarding:
        for name in ("messages", "input"):
            require_few(name, body.get(name))
        try:
            asked = api.read_request(body)
        except (*Codec.MISREAD, RecursionError):
            raise ApiError(400, "invalid_field", "A message or a tool is not in this API's format.") from None
        return Guarding(
            asked, validate(options or {}, GuardOptions), self._callers.of(request), self._settings
        )

    @property
    def _upstream(self) -> Upstream:
        if not self._configured:
            raise ApiError(
                404, "no_upstream", "The proxy is off: set GROUNDWIRE_UPSTREAM to an LLM's base URL."
            )
        return self._configured


async def _guarded(
    reply: httpx2.Response, api: type[Codec], guarding: Guarding, asked: Json, continuations: Continuations
) -> Response:
    if asked.get("stream") and has_events(reply):
        return GuardedStream(reply, api, guarding, continuations)
    whole = parse_reply(await read_whole(reply))
    # Some gateways send an error with a 200.
    if whole.get("error") and not whole.get("choices") and "output" not in whole:
        return json_response({"error": whole["error"]}, 502, reply_headers(reply))
    if asked.get("stream"):
        raise unknown_format()
    return json_response(await guard_whole(whole, api, guarding, continuations), headers=reply_headers(reply))


async def _guard_unseen(response: Awaitable[Response]) -> None:
    """Its verdicts reach telemetry, the console and Kafka on their way. The response goes nowhere."""

    async def never() -> Message:
        return await asyncio.Future[Message]()

    async def discard(_: Message) -> None:
        pass

    with suppress(*EXPECTED_ERRORS):
        await (await response)({"type": "http"}, never, discard)


async def _refuse(request: Request) -> Response:
    guarded = ", ".join(f"POST /v1{api.path}" for api in APIS)
    route = f"{request.method} {request.url.path[:200]}"
    raise ApiError(404, "not_guarded", f"{route} gives text that is not guarded. Use {guarded}.")
