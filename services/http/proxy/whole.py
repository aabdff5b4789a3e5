"""Guards a reply that came whole."""

import asyncio
from collections.abc import AsyncIterator

from groundwire.services.http.proxy.codecs.codec import Codec, Json, unknown_format
from groundwire.services.http.proxy.continuations import Continuations
from groundwire.services.http.proxy.guarded import GuardedAnswer
from groundwire.services.http.proxy.request import Guarding
from groundwire.streaming.client.repair import after
from groundwire.streaming.offsets import whole_characters


async def guard_whole(
    reply: Json, api: type[Codec], guarding: Guarding, continuations: Continuations
) -> Json:
    try:
        read = [(codec := api(), answer, codec.read_whole(answer)) for answer in api.split(reply)]
    except Codec.MISREAD:
        raise unknown_format() from None
    continuations.first_usage.note(reply)
    answers = await asyncio.gather(*(_guard_answer(*own, guarding, continuations) for own in read))
    return api.join(reply, answers) | (
        {"usage": usage} if continuations.made and (usage := continuations.usage) else {}
    )


async def _guard_answer(
    codec: Codec, answer: Json, text: str, guarding: Guarding, continuations: Continuations
) -> Json:
    async def deltas() -> AsyncIterator[str]:
        yield text

    guarded = GuardedAnswer(codec, guarding, continuations)
    async for _ in guarded.items(deltas(), whole=True):
        pass
    result, shown = await guarded.result(), guarded.shown
    is_short = guarded.is_cut if guarded.withheld else shown != whole_characters(text)
    if is_short or (guarding.blocks and result["tool_calls"]):
        if guarding.fallback:
            shown, result["fallback"] = shown + after(shown, guarding.fallback), guarding.fallback
        answer = codec.rewrite(answer, shown, [], codec.guardrail_stop)
    elif guarded.withheld:
        answer = codec.rewrite(answer, shown, guarded.calls, guarded.latest.stop)
    return answer | {"groundwire": result}
