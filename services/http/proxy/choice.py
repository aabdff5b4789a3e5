"""Guards one choice of a streamed reply: the upstream's chunks in, the caller's chunks out."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing

from msgspec import to_builtins

from groundwire.services.http.proxy.replies import Json
from groundwire.services.http.proxy.request import GuardChoice
from groundwire.streaming.client.errors import GuardError
from groundwire.streaming.client.gate import Item
from groundwire.streaming.events import Outbound
from groundwire.streaming.files.records import summarize

Emit = Callable[[Json], Awaitable[None]]
_ENVELOPE = ("id", "object", "created", "model", "system_fingerprint", "service_tier")
_ROUTINE = {*_ENVELOPE, "choices", "obfuscation"}


class StreamedChoice:
    """Text goes out as it is released. The rest of a chunk follows its text, as `logprobs` spell it out."""

    def __init__(self, index: int, emit: Emit) -> None:
        self.complete = False  # the upstream has sent its `finish_reason`
        self.cut = False  # the caller gets less than the upstream wrote
        self.over = False
        self._index, self._emit = index, emit
        self._inbox: asyncio.Queue[Json | str | None] = asyncio.Queue()
        self._envelope: Json = {}
        self._usage: Json = {}
        self._events: list[Outbound] = []
        self._finish: Json | None = None

    async def write(self, chunk: Json, choice: Json) -> None:
        delta = dict(choice.get("delta") or {})
        if not self._envelope:
            self._envelope = {"object": "chat.completion.chunk"} | {
                k: chunk[k] for k in _ENVELOPE if k in chunk
            }
            if role := delta.pop("role", None):  # it has to come before any text or verdict
                await self._send({"role": role})
        if chunk.get("usage"):
            self._usage = {"usage": chunk["usage"]}
        self.complete = bool(choice.get("finish_reason"))
        if not self.over:
            # The client guards one choice at a time, and takes any index but 0 for a mistake.
            self._inbox.put_nowait({**chunk, "choices": [{**choice, "index": 0, "delta": delta}]})
        if self.complete:
            self.end()

    def keep_alive(self) -> None:
        self._inbox.put_nowait("")

    def end(self) -> None:
        self._inbox.put_nowait(None)

    async def run(self, guard: GuardChoice) -> None:
        """Raises a `GuardError`, after the choice's result, if the upstream or the detector failed."""
        retract_from = None
        try:
            async with aclosing(guard(self._chunks())) as items:
                async for item in items:
                    retract_from = item.retract_from
                    await self._pass_on(item)
        except GuardError:
            await self._send({}, groundwire=self._result(retract_from))
            raise
        finally:
            self.over = True
        self.cut = self._finish is None or retract_from is not None
        last = self._finish
        if last is None or self.cut:
            last = self._chunk({}, finish_reason="content_filter") | self._usage
        last["choices"][0]["groundwire"] = self._result(retract_from)
        await self._emit(last)

    async def _chunks(self) -> AsyncIterator[object]:
        while (chunk := await self._inbox.get()) is not None:
            yield chunk

    async def _pass_on(self, item: Item) -> None:
        text, event = item.thinking + item.text, item.verdict or item.alert
        if text or event:
            await self._send({"content": text} if text else {}, **({"groundwire": event} if event else {}))
        if final := item.verdict or item.done:
            self._events.append(final)
        if item.chunk is None:
            return
        choice = item.chunk["choices"][0] | {"index": self._index}
        choice["delta"] = {name: value for name, value in choice["delta"].items() if name != "content"}
        rest = item.chunk | {"choices": [choice]}
        if choice.get("finish_reason"):
            self._finish = rest  # it waits for the result
        elif _says_anything(rest):
            await self._emit(rest)

    def _result(self, retract_from: int | None) -> Json:
        result = to_builtins(summarize(self._events[-1].stream, self._events))
        return {"type": "done", **result} | ({} if retract_from is None else {"retract_from": retract_from})

    def _chunk(self, delta: Json, **fields: object) -> Json:
        return self._envelope | {
            "choices": [{"index": self._index, "delta": delta, "finish_reason": None, **fields}]
        }

    async def _send(self, delta: Json, **fields: object) -> None:
        await self._emit(self._chunk(delta, **fields))


def _says_anything(chunk: Json) -> bool:
    choice = chunk["choices"][0]
    values = [
        *choice["delta"].values(),
        *(value for name, value in choice.items() if name not in ("index", "delta")),
        *(value for name, value in chunk.items() if name not in _ROUTINE),
    ]
    return any(value is not None for value in values)
