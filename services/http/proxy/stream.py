"""Guards a reply that comes as server-sent events."""

import asyncio
from contextlib import aclosing, suppress

import httpx2
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from groundwire.services.http.errors import ApiError, ErrorBody, as_api_error
from groundwire.services.http.proxy.choice import StreamedChoice
from groundwire.services.http.proxy.replies import Json, choices_in, parse_reply, unknown_format
from groundwire.services.http.proxy.request import GuardChoice
from groundwire.services.http.proxy.upstream import reply_headers, upstream_faults
from groundwire.streaming.client.errors import GuardError, ProviderError
from groundwire.streaming.events import encode

_KEEP_ALIVE_SECONDS = 10
_DRAIN_SECONDS = 0.1
_HEADERS = {"cache-control": "no-cache", "x-accel-buffering": "no"}  # nginx would buffer the events


class GuardedStream(Response):
    """Owns the upstream's reply, and closes it however this ends, which cancels the generation."""

    media_type = "text/event-stream"

    def __init__(self, reply: httpx2.Response, guard: GuardChoice, choices: int) -> None:
        self.status_code, self.background = 200, None
        self.init_headers(_HEADERS | reply_headers(reply))
        self._reply, self._guard, self._expected = reply, guard, choices
        self._choices: dict[int, StreamedChoice] = {}
        self._trailers: list[Json] = []  # usage and the like, which follow the choices' last chunks
        self._error: Json | ErrorBody | None = None  # the first

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._send = send
        async with aclosing(self._reply), asyncio.TaskGroup() as tasks:
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            relay, keep_alive = tasks.create_task(self._relay()), tasks.create_task(self._keep_alive())
            left = tasks.create_task(_caller_left(receive))
            await asyncio.wait([relay, left], return_when=asyncio.FIRST_COMPLETED)
            for task in (relay, keep_alive, left):
                task.cancel()
        await send({"type": "http.response.body", "body": b""})

    async def _relay(self) -> None:
        async with asyncio.TaskGroup() as self._tasks:
            self._reader = self._tasks.create_task(self._read())
        for trailer in self._trailers:
            whole = [c for c in trailer.get("choices") or () if not self._choices[c.get("index", 0)].cut]
            await self._emit(trailer | {"choices": whole})
        await (self._emit(self._error) if self._error else self._write(b"data: [DONE]\n\n"))

    async def _read(self) -> None:
        try:
            with upstream_faults():
                await self._read_events()
        except ApiError as error:
            self._error = self._error or error.body
        finally:
            for choice in self._choices.values():
                choice.end()

    async def _read_events(self) -> None:
        events = aiter(httpx2.EventSource(self._reply))
        async for event in events:
            if event.data.strip() == "[DONE]":
                with suppress(TimeoutError, httpx2.HTTPError):  # a reply read to its end frees its connection
                    async with asyncio.timeout(_DRAIN_SECONDS):
                        await anext(events, None)
                return
            if event.data and event.event != "ping":
                chunk = parse_reply(event.data)
                if chunk.get("error"):
                    self._error = self._error or {name: chunk[name] for name in chunk if name != "choices"}
                    return
                await self._route(chunk)
        if not self._choices:
            raise ApiError(502, "bad_upstream_response", "The upstream's stream ended before any choice.")

    async def _route(self, chunk: Json) -> None:
        choices, late = choices_in(chunk, "delta"), []
        for choice in choices:
            index = choice.get("index", 0)
            if index not in self._choices:
                self._choices[index] = StreamedChoice(index, self._emit)
                self._tasks.create_task(self._run(self._choices[index]))
            if not self._choices[index].complete:
                await self._choices[index].write(chunk, choice)
            elif (choice.get("delta") or {}).get("content"):
                raise unknown_format()
            else:
                late.append(choice)
        if not self._choices:
            await self._emit(chunk)
        elif late or not choices:
            self._trailers.append(chunk | {"choices": late})
        self._cancel_if_unwanted()

    async def _run(self, choice: StreamedChoice) -> None:
        try:
            await choice.run(self._guard)
        except GuardError as error:
            self._error = self._error or as_api_error(error).body
            if not isinstance(error, ProviderError):
                self._reader.cancel()
        self._cancel_if_unwanted()

    def _cancel_if_unwanted(self) -> None:
        """When all that the upstream still writes is blocked. A finished one is read on, for its usage."""
        writing = [choice for choice in self._choices.values() if not choice.complete]
        if len(self._choices) >= self._expected and writing and all(choice.over for choice in writing):
            self._reader.cancel()

    async def _keep_alive(self) -> None:
        """While a model thinks, neither a load balancer nor the engine may take the stream for idle."""
        while True:
            await asyncio.sleep(_KEEP_ALIVE_SECONDS)
            await self._write(b": keep-alive\n\n")
            for choice in self._choices.values():
                choice.keep_alive()

    async def _emit(self, payload: object) -> None:
        await self._write(b"data: " + encode(payload) + b"\n\n")

    async def _write(self, data: bytes) -> None:
        await self._send({"type": "http.response.body", "body": data, "more_body": True})


async def _caller_left(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
