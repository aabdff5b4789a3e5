"""Guards a reply that comes as server-sent events."""

import asyncio
from contextlib import aclosing

import httpx2
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from groundwire.services.http.bodies import caller_left
from groundwire.services.http.errors import ApiError, as_api_error
from groundwire.services.http.proxy.answer import StreamedAnswer
from groundwire.services.http.proxy.codecs.codec import Codec, Json, unknown_format
from groundwire.services.http.proxy.continuations import Continuations
from groundwire.services.http.proxy.events import MEDIA_TYPE, read_events
from groundwire.services.http.proxy.request import Guarding
from groundwire.services.http.proxy.upstream import reply_headers, upstream_faults
from groundwire.streaming.client.errors import GuardError, ProviderError
from groundwire.streaming.client.providers import ProviderReader

_KEEP_ALIVE_SECONDS = 10
_HEADERS = {"cache-control": "no-cache", "x-accel-buffering": "no"}  # nginx would buffer the events


class GuardedStream(Response):
    """Owns the upstream's reply, and closes it however this ends, which cancels the generation."""

    media_type = MEDIA_TYPE

    def __init__(
        self, reply: httpx2.Response, api: type[Codec], guarding: Guarding, continuations: Continuations
    ) -> None:
        self._continuations = continuations
        self.status_code, self.background = 200, None
        self.init_headers(_HEADERS | reply_headers(reply))
        self._reply, self._api, self._guarding = reply, api, guarding
        self._answers: dict[int, StreamedAnswer] = {}
        # Usage and the like, which come after the answers' last events.
        self._trailers: list[tuple[int | None, Json]] = []
        self._error: Json | None = None  # the first

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._send = send
        async with aclosing(self._reply), asyncio.TaskGroup() as tasks:
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            relay, keep_alive = tasks.create_task(self._relay()), tasks.create_task(self._keep_alive())
            left = tasks.create_task(caller_left(receive))
            await asyncio.wait([relay, left], return_when=asyncio.FIRST_COMPLETED)
            for task in (relay, keep_alive, left):
                task.cancel()
        await send({"type": "http.response.body", "body": b""})

    async def _relay(self) -> None:
        async with asyncio.TaskGroup() as self._tasks:
            self._reader = self._tasks.create_task(self._read())
        for trailer in self._last_events():
            await self._emit(trailer)
        await (self._emit(self._error) if self._error else self._write(self._api.ending))

    def _last_events(self) -> list[Json]:
        continuations = self._continuations
        if continuations.made:
            summed = next(iter(self._answers.values())).codec.usage_event(continuations.usage)
            return [summed] if summed and continuations.wants_usage_event and continuations.usage else []
        return [
            trailer if index is None or not self._answers[index].cut else trailer | {"choices": []}
            for index, trailer in self._trailers
        ]

    async def _read(self) -> None:
        try:
            with upstream_faults():
                await self._read_events()
        except (ApiError, ProviderError) as error:
            self._fail(error)
        except Codec.MISREAD:
            self._fail(unknown_format())
        finally:
            for answer in self._answers.values():
                answer.end()
            await self._reply.aclose()  # now, as a repair may take long

    async def _read_events(self) -> None:
        async for event in read_events(self._reply):
            if failure := self._api.failure(event):
                self._error = self._error or failure
                return
            self._continuations.first_usage.note(event)
            await self._route(event)
        if not self._answers:
            raise ApiError(502, "bad_upstream_response", "The upstream's stream ended before any choice.")

    async def _route(self, event: Json) -> None:
        routed = self._api.route(event)
        for index, own in routed:
            if index not in self._answers:
                self._answers[index] = StreamedAnswer(
                    self._api(index), self._guarding, self._continuations, self._emit
                )
                self._tasks.create_task(self._run(self._answers[index]))
            if not self._answers[index].complete:
                self._answers[index].write(own)
            elif "choices" in own:
                if ProviderReader().read(own | {"choices": [own["choices"][0] | {"index": 0}]}):
                    raise unknown_format()
                self._trailers.append((index, own))
        if not self._answers:
            await self._emit(event)
        elif not routed:
            self._trailers.append((None, event | {"choices": []}))
        self._cancel_if_unwanted()

    async def _run(self, answer: StreamedAnswer) -> None:
        try:
            await answer.run(self._cancel_if_unwanted)
        except GuardError as error:
            self._fail(error)
            if not isinstance(error, ProviderError):
                self._reader.cancel()
        self._cancel_if_unwanted()

    def _fail(self, error: Exception) -> None:
        self._error = self._error or self._api.error_event(as_api_error(error).body)

    def _cancel_if_unwanted(self) -> None:
        """When all that the upstream still writes is blocked. A finished one is read on, for its usage."""
        writing = [answer for answer in self._answers.values() if not answer.complete]
        if (
            len(self._answers) >= self._guarding.answers
            and writing
            and all(answer.over for answer in writing)
        ):
            self._reader.cancel()

    async def _keep_alive(self) -> None:
        """While a model thinks, neither a load balancer nor the engine may take the stream for idle."""
        while True:
            await asyncio.sleep(_KEEP_ALIVE_SECONDS)
            await self._write(b": keep-alive\n\n")
            for answer in self._answers.values():
                answer.keep_alive()

    async def _emit(self, event: Json) -> None:
        await self._write(self._api.frame(event))

    async def _write(self, data: bytes) -> None:
        await self._send({"type": "http.response.body", "body": data, "more_body": True})
