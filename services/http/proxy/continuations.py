"""Has the upstream go on after a withheld sentence, and sums what all of a request's calls have used."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable

import httpx2

from groundwire.services.http.errors import ApiError
from groundwire.services.http.proxy.codecs.codec import Codec, Json, parse_reply
from groundwire.services.http.proxy.events import has_events, read_events
from groundwire.services.http.proxy.upstream import read_whole, upstream_faults
from groundwire.streaming.client.errors import ProviderError
from groundwire.streaming.client.providers import ProviderReader
from groundwire.streaming.client.repair import Repair
from groundwire.streaming.events import encode

_log = logging.getLogger(__name__)


class Refused(Exception):
    """The upstream would not go on, so the answer stays blocked."""


class Usage:
    """Of one call. Its events may each tell a part, or a running count."""

    def __init__(self) -> None:
        self.counts: Json = {}

    def note(self, event: Json) -> None:
        for holder in (event, event.get("response"), event.get("message")):
            if isinstance(holder, dict) and isinstance(holder.get("usage"), dict):
                self.counts |= {name: own for name, own in holder["usage"].items() if own is not None}


class Continuation:
    """The deltas of one more call. Once they are read, `codec` has its tool calls and its reason to stop."""

    def __init__(self, reply: httpx2.Response, api: type[Codec]) -> None:
        self.codec, self.usage, self.has_text = api(), Usage(), False
        self._reply = reply

    async def __aiter__(self) -> AsyncIterator[str]:
        try:
            with upstream_faults():
                async for text in self._streamed() if has_events(self._reply) else self._whole():
                    self.has_text |= bool(text.strip())
                    yield text
        except (ApiError, ValueError, *Codec.MISREAD):
            raise ProviderError(
                "it broke off, or had an unknown format, while it went on with the answer"
            ) from None

    async def aclose(self) -> None:
        await self._reply.aclose()

    async def _whole(self) -> AsyncIterator[str]:
        self.usage.note(reply := parse_reply(await read_whole(self._reply)))
        yield self.codec.read_whole(self.codec.split(reply)[0])

    async def _streamed(self) -> AsyncIterator[str]:
        codec, reader = self.codec, ProviderReader()
        async for event in read_events(self._reply):
            if codec.failure(event):
                raise ProviderError("it reported an error while it went on with the answer")
            self.usage.note(event)
            for piece in (piece for _, own in codec.route(event) for piece in codec.prepare(own)):
                codec.read(piece)
                yield reader.read(piece)
        if not reader.complete:
            raise ProviderError("it was cut short while it went on with the answer")


class Continuations:
    """For one request."""

    def __init__(
        self, call: Callable[[bytes], Awaitable[httpx2.Response]], api: type[Codec], body: Json
    ) -> None:
        self._call, self._api, self._body = call, api, body
        self.first_usage = Usage()
        self.made: list[Continuation] = []
        options = body.get("stream_options")
        self.wants_usage_event = isinstance(options, dict) and bool(options.get("include_usage"))

    @property
    def usage(self) -> Json:
        total = self.first_usage.counts
        for continuation in self.made:
            total = _added(total, continuation.usage.counts)
        return total

    async def open(self, repair: Repair) -> Continuation:
        try:
            reply = await self._call(encode(self._api.with_turns(self._body, repair.messages)))
        except ApiError:
            raise Refused from None
        if not reply.is_success:
            _log.warning("the upstream answered %d when it was asked to go on", reply.status_code)
            await reply.aclose()
            raise Refused
        self.made.append(Continuation(reply, self._api))
        return self.made[-1]


def _added(first: Json, second: Json) -> Json:
    total = second | first
    for name in first.keys() & second.keys():
        if all(isinstance(own[name], dict) for own in (first, second)):
            total[name] = _added(first[name], second[name])
        elif all(type(own[name]) in (int, float) for own in (first, second)):
            total[name] = first[name] + second[name]
    return total
