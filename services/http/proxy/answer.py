"""The gate for one streamed answer, in any API: the upstream's events in, the caller's events out.

Events leave in the order that they came, each after the text before it is released. So a snapshot or a
closing event never runs ahead of the verdicts.
"""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass
from itertools import takewhile

from groundwire.services.http.proxy.codecs.codec import Codec, Json, Piece
from groundwire.services.http.proxy.request import Guarding
from groundwire.streaming.client.errors import GuardError
from groundwire.streaming.client.gate import Item
from groundwire.streaming.client.providers import ProviderReader
from groundwire.streaming.events import Outbound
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
    def __init__(self, codec: Codec, guarding: Guarding, emit: Emit) -> None:
        self.cut = False  # the caller gets less than the upstream wrote
        self.over = False
        self._codec, self._guarding, self._emit = codec, guarding, emit
        self._reader = ProviderReader()
        self._inbox: asyncio.Queue[Json | str | None] = asyncio.Queue()
        self._waiting: deque[_Waiting] = deque()
        self._released = ""  # and not yet sent
        self._holds_calls = guarding.blocks  # until their arguments are whole, and checked
        self._events: list[Outbound] = []
        self._retract_from: int | None = None

    @property
    def complete(self) -> bool:
        """Whether the upstream has ended it."""
        return self._reader.complete

    def write(self, upstreams: Json) -> None:
        for event in self._codec.prepare(upstreams):
            text, piece = self._reader.read(event), self._codec.read(event)
            if not self.over:
                self._waiting.append(_Waiting(event, piece, _units(text)))
                self._inbox.put_nowait(event)
        if self.complete:
            self.end()

    def keep_alive(self) -> None:
        self._inbox.put_nowait("")

    def end(self) -> None:
        self._inbox.put_nowait(None)

    async def run(self) -> None:
        """Raises a `GuardError`, after the answer's result, if the upstream or the detector failed."""
        try:
            async with aclosing(self._guarding.stream(self._deltas())) as items:
                async for item in items:
                    await self._pass_on(item)
        except GuardError:
            if note := self._codec.note_event(await self._result()):
                await self._send(note)
            raise
        finally:
            self.over = True
        result = await self._result()
        is_withheld = sum(waiting.unsent for waiting in self._waiting) > _units(self._released)
        has_wrong_call = self._holds_calls and bool(result["tool_calls"])
        self.cut = is_withheld or has_wrong_call or self._retract_from is not None or not self.complete
        if not self.cut:
            self._holds_calls = False
            await self._flush(None)
        for event in self._codec.closing([waiting.event for waiting in self._waiting], result, cut=self.cut):
            await self._send(event)

    async def _deltas(self) -> AsyncIterator[object]:
        while (event := await self._inbox.get()) is not None:
            yield event

    async def _pass_on(self, item: Item) -> None:
        if item.thinking:
            self._codec.unchecked.add("reasoning")
        if final := item.verdict or item.done:
            self._events.append(final)
        self._released += item.thinking + item.text
        self._retract_from = item.retract_from
        await self._flush(item.verdict or item.alert)

    async def _flush(self, note: object) -> None:
        while self._waiting:
            head = self._waiting[0]
            if head.unsent and self._released:
                await self._send(self._codec.text_event(head.event, self._take_text(head.piece), note))
                note = None
            elif head.unsent or head.piece.is_last or (head.piece.has_call and self._holds_calls):
                break
            elif rest := self._codec.rest(self._waiting.popleft().event):
                await self._send(rest)
        if note and self._waiting and self._waiting[0].unsent:
            await self._send(self._codec.text_event(self._waiting[0].event, "", note))
        elif note and (event := self._codec.note_event(note)):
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

    async def _result(self) -> Json:
        result = {"type": "done", **await self._guarding.result(self._events, self._codec)}
        return result | ({} if self._retract_from is None else {"retract_from": self._retract_from})

    async def _send(self, event: Json) -> None:
        await self._emit(self._codec.sending(event))
