"""Guards a reply that came whole."""

import asyncio
from collections.abc import AsyncIterator

from groundwire.services.http.proxy.replies import Json, choices_in, unknown_format
from groundwire.services.http.proxy.request import GuardChoice
from groundwire.streaming.files.records import summarize
from groundwire.streaming.offsets import whole_characters


async def guard_completion(reply: Json, guard: GuardChoice) -> Json:
    choices = choices_in(reply, "message")
    if not all(choice.get("message") for choice in choices):
        raise unknown_format()
    return {**reply, "choices": await asyncio.gather(*(_guard_choice(choice, guard) for choice in choices))}


async def _guard_choice(choice: Json, guard: GuardChoice) -> Json:
    content = choice["message"].get("content") or ""

    async def deltas() -> AsyncIterator[str]:
        yield content

    items = [item async for item in guard(deltas())]
    events = [event for item in items if (event := item.verdict or item.done)]
    result = summarize(events[-1].stream, events)
    shown = "".join(item.thinking + item.text for item in items)
    if shown == whole_characters(content):
        return {**choice, "groundwire": result}
    # The other fields go, as `logprobs` and `token_ids` would spell out the text that is withheld.
    return {
        "index": choice.get("index", 0),
        "message": {**choice["message"], "content": shown},
        "logprobs": None,
        "finish_reason": "content_filter",
        "groundwire": result,
    }
