"""POST /v1/chat/completions, and the model list that chat front ends ask for first."""

import httpx2
from starlette.requests import Request
from starlette.responses import Response

from groundwire.services.http.bodies import json_response, read_object, validate
from groundwire.services.http.errors import ApiError
from groundwire.services.http.proxy.completion import guard_completion
from groundwire.services.http.proxy.replies import parse_reply, unknown_format
from groundwire.services.http.proxy.request import ChatRequest
from groundwire.services.http.proxy.stream import GuardedStream
from groundwire.services.http.proxy.upstream import Upstream, read_whole, reply_headers
from groundwire.services.settings import Settings
from groundwire.streaming.transport import Transport


class Proxy:
    def __init__(self, transport: Transport, settings: Settings) -> None:
        self._transport, self._settings = transport, settings
        self._configured = Upstream(settings.upstream, settings) if settings.upstream else None

    async def chat(self, request: Request) -> Response:
        body = await read_object(request, self._settings.body_bytes)
        chat = validate(body, ChatRequest)
        guard = chat.guard(self._transport, self._settings)
        body.pop("groundwire", None)
        reply = await self._upstream.open("/chat/completions", request.headers, body)
        if not reply.is_success:
            return await _unchanged(reply)
        if chat.stream and reply.headers.get("content-type", "").lower().startswith(GuardedStream.media_type):
            return GuardedStream(reply, guard, chat.n or 1)
        completion = parse_reply(await read_whole(reply))
        if completion.get("error") and not completion.get("choices"):  # some gateways send it with a 200
            return json_response(completion, 502, reply_headers(reply))
        if chat.stream:
            raise unknown_format()
        return json_response(await guard_completion(completion, guard), headers=reply_headers(reply))

    async def models(self, request: Request) -> Response:
        return await _unchanged(await self._upstream.open("/models", request.headers, None))

    async def close(self) -> None:
        if self._configured:
            await self._configured.close()

    @property
    def _upstream(self) -> Upstream:
        if not self._configured:
            raise ApiError(
                404, "no_upstream", "The proxy is off: set GROUNDWIRE_UPSTREAM to an LLM's base URL."
            )
        return self._configured


async def _unchanged(reply: httpx2.Response) -> Response:
    body = await read_whole(reply)
    if reply.is_redirect:
        raise ApiError(
            502, "upstream_failed", "The upstream redirects: set GROUNDWIRE_UPSTREAM to its final URL."
        )
    # An upstream's page must not run as the console's own.
    headers = reply_headers(reply) | {"content-security-policy": "sandbox"}
    return Response(body, reply.status_code, headers, reply.headers.get("content-type"))
