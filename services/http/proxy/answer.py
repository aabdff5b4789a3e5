"""The gate for one streamed answer, in any API: the upstream's events in, the caller's events out.

Events leave in the order that they came, each after the text before it is released. So a snapshot or a
closing event never runs ahead of the verdicts.
"""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import aclosing
from dataclasses import dataclass
from itertools import takewhile

from groundwire.services.http.proxy.codecs.codec import Codec, Json, Piece
from groundwire.services.http.proxy.continuations import Continuations
from groundwire.services.http.proxy.guarded import GuardedAnswer
from groundwire.services.http.proxy.request import Guarding
from groundwire.streaming.client.errors import GuardError
from groundwire.streaming.client.gate import Item
from groundwire.streaming.client.providers import ProviderReader
from groundwire.streaming.client.repair import after
from groundwire.streaming.offsets import prefix

Emit = Callable[[Json], Awaitable[None]]


@dataclass
class _Waiting:
    event: Json
    piece: Piece
    unsent: int  # of its text, in UTF-16 units: a delta may end in half of a character


def _units(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


class StreamedAnswer:
    def __init__(self, codec: Codec, guarding: Guarding, continuations: Continuations, emit: Emit) -> None:
        self.cut = False  # the caller gets less than the upstream wrote
        self.over = False  # no more of the upstream's first reply is wanted
        self.codec = codec
        self._guarding, self._emit = guarding, emit
        self._reader = ProviderReader()
        self._inbox: asyncio.Queue[Json | str | None] = asyncio.Queue()
        self._waiting: deque[_Waiting] = deque()
        self._released = ""  # and not yet sent
        self._holds_calls = guarding.blocks  # until their arguments are whole, and checked
        self._continuations, self._guarded = continuations, GuardedAnswer(codec, guarding, continuations)

    @property
    def complete(self) -> bool:
        """Whether the upstream has ended it."""
        return self._reader.complete

    def write(self, upstreams: Json) -> None:
        for event in self.codec.prepare(upstreams):
            text, piece = self._reader.read(event), self.codec.read(event)
            if not self.over:
                self._waiting.append(_Waiting(event, piece, _units(text)))
                self._inbox.put_nowait(event)
        if self.complete:
            self.end()

    def keep_alive(self) -> None:
        self._inbox.put_nowait("")

    def end(self) -> None:
        self._inbox.put_nowait(None)

    async def run(self, on_over: Callable[[], None]) -> None:
        """Raises a `GuardError`, after the answer's result, if the upstream or the detector failed."""
        try:
            async with aclosing(self._guarded.items(self._deltas())) as items:
                async for item in items:
                    await self._pass_on(item)
                    if self._guarded.withheld and not self.over:
                        self.over = self.cut = True
                        on_over()
        except GuardError:
            if note := self.codec.note_event({"type": "done", **await self._guarded.result()}):
                await self._send(note)
            raise
        finally:
            self.over = True
        await self._close({"type": "done", **await self._guarded.result()})

    async def _close(self, result: Json) -> None:
        guarded, codec = self._guarded, self.codec
        is_short = guarded.is_cut or (self._holds_calls and bool(result["tool_calls"]))
        if not guarded.withheld:
            is_short |= sum(own.unsent for own in self._waiting) > _units(self._released) or not self.complete
        if not (is_short or guarded.withheld):
            self._holds_calls = False
            await self._flush(None)
            await self._send_all(codec.closing([waiting.event for waiting in self._waiting], result))
            return
        self.cut = True
        if is_short and (fallback := self._guarding.fallback):
            await self._send_all(codec.say(after(guarded.shown, fallback), None))
            result["fallback"] = fallback
        usage = None
        if (continuations := self._continuations).made:
            usage = {} if continuations.wants_usage_event and codec.usage_event({}) else continuations.usage
        calls, stop = ([], codec.guardrail_stop) if is_short else (guarded.calls, guarded.latest.stop)
        await self._send_all(codec.finish(calls, stop, usage, result))

    async def _deltas(self) -> AsyncIterator[object]:
        while (event := await self._inbox.get()) is not None:
            yield event

    async def _pass_on(self, item: Item) -> None:
        self._released += item.thinking + item.text
        if not self._guarded.withheld:
            await self._flush(item.verdict or item.alert)
        elif self._released or item.verdict:  # the upstream's own events have no more say
            text, self._released = self._released, ""
            await self._send_all(self.codec.say(text, item.verdict))

    async def _flush(self, note: object) -> None:
        while self._waiting:
            head = self._waiting[0]
            if head.unsent and self._released:
                await self._send(self.codec.text_event(head.event, self._take_text(head.piece), note))
                note = None
            elif head.unsent or head.piece.is_last or (head.piece.has_call and self._holds_calls):
                break
            elif rest := self.codec.rest(self._waiting.popleft().event):
                await self._send(rest)
        if note and self._waiting and self._waiting[0].unsent:
            await self._send(self.codec.text_event(self._waiting[0].event, "", note))
        elif note and (event := self.codec.note_event(note)):
            await self._send(event)

    def _take_text(self, first: Piece) -> str:
        """All the released text that the leading events brought to one place."""
        left = total = _units(self._released)
        for waiting in takewhile(lambda own: own.unsent and own.piece.place == first.place, self._waiting):
            taken = min(left, waiting.unsent)
            waiting.unsent, left = waiting.unsent - taken, left - taken
            if not left:
                break
        text = prefix(self._released, total - left, "utf16")
        self._released = self._released[len(text) :]
        return text

    async def _send_all(self, events: Iterable[Json]) -> None:
        for event in events:
            await self._send(event)

    async def _send(self, event: Json) -> None:
        await self._emit(self.codec.sending(event))
