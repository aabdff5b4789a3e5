"""Guards a reply that came whole."""

import asyncio
from collections.abc import AsyncIterator

from groundwire.services.http.proxy.codecs.codec import Codec, Json, unknown_format
from groundwire.services.http.proxy.request import Guarding
from groundwire.streaming.offsets import whole_characters


async def guard_whole(reply: Json, api: type[Codec], guarding: Guarding) -> Json:
    try:
        read = [(codec := api(), answer, codec.read_whole(answer)) for answer in api.split(reply)]
    except Codec.MISREAD:
        raise unknown_format() from None
    return api.join(reply, await asyncio.gather(*(_guard_answer(*own, guarding) for own in read)))


async def _guard_answer(codec: Codec, answer: Json, text: str, guarding: Guarding) -> Json:
    async def deltas() -> AsyncIterator[str]:
        yield text

    items = [item async for item in guarding.stream(deltas(), whole=True)]
    if any(item.thinking for item in items):
        codec.unchecked.add("reasoning")
    result = await guarding.result([event for item in items if (event := item.verdict or item.done)], codec)
    shown = "".join(item.thinking + item.text for item in items)
    is_cut = shown != whole_characters(text) or (guarding.blocks and result["tool_calls"])
    return (codec.cut(answer, shown) if is_cut else answer) | {"groundwire": result}
