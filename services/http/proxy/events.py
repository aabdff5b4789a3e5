"""Reads the upstream's server-sent events."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress

import httpx2

from groundwire.services.http.proxy.codecs.codec import Json, parse_reply

MEDIA_TYPE = "text/event-stream"
MOST_EVENT_BYTES = 32 * 2**20  # an event may hold an inline image
_DRAIN_SECONDS = 0.1


def has_events(reply: httpx2.Response) -> bool:
    return reply.headers.get("content-type", "").lower().startswith(MEDIA_TYPE)


async def read_events(reply: httpx2.Response) -> AsyncGenerator[Json, None]:
    events = aiter(httpx2.EventSource(reply, MOST_EVENT_BYTES))
    async for event in events:
        if event.data.strip() == "[DONE]":
            with suppress(TimeoutError, httpx2.HTTPError):  # a reply read to its end frees its connection
                async with asyncio.timeout(_DRAIN_SECONDS):
                    await anext(events, None)
            return
        if event.data and event.event != "ping":
            yield parse_reply(event.data)
