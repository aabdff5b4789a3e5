"""One answer on its way through the guard, streamed or whole: its repairs, its tool calls and its result."""

from collections.abc import AsyncGenerator, AsyncIterable
from contextlib import aclosing, suppress

from msgspec import to_builtins

from groundwire.services.http.proxy.codecs.codec import Call, Codec, Json
from groundwire.services.http.proxy.continuations import Continuation, Continuations, Refused
from groundwire.services.http.proxy.request import Guarding
from groundwire.streaming.client.errors import GuardError, ProviderError
from groundwire.streaming.client.gate import Item, Withheld
from groundwire.streaming.client.repair import Repair
from groundwire.streaming.events import Outbound
from groundwire.streaming.files.records import summarize


class GuardedAnswer:
    def __init__(self, codec: Codec, guarding: Guarding, continuations: Continuations) -> None:
        self.withheld: list[Withheld] = []  # under `repair`
        self.shown = ""
        self._codec, self._guarding, self._continuations = codec, guarding, continuations
        self._continuation: Continuation | None = None
        self._events: list[Outbound] = []
        self._last = Item()

    @property
    def latest(self) -> Codec:
        """Of the call that wrote the answer's end."""
        return self._continuation.codec if self._continuation else self._codec

    @property
    def is_cut(self) -> bool:
        return self._last.is_cut and not self._went_on_with_calls

    @property
    def _went_on_with_calls(self) -> bool:
        """With no text before them, which alone would repair nothing."""
        own = self._continuation
        return bool(own and own.codec.calls and own.codec.stop and not own.has_text)

    async def items(
        self, deltas: AsyncIterable[object], *, whole: bool = False
    ) -> AsyncGenerator[Item, None]:
        """Raises a `GuardError` after the last, unless a fallback stands in for a detector that failed."""
        try:
            with suppress(Refused):
                async with aclosing(self._guarding.stream(deltas, self._restart, whole=whole)) as items:
                    async for item in items:
                        if self._note(item):
                            yield item
        except GuardError as error:
            if isinstance(error, ProviderError) or not self._guarding.fallback:
                raise

    async def result(self) -> Json:
        """Of the text and the tool calls together."""
        result: Json = to_builtins(summarize(self._events[-1].stream, self._events))
        if self._went_on_with_calls and result["status"] == "blocked":
            result |= {"status": "grounded", "score": 0.0}
        is_dropped = self.withheld and self.is_cut
        found = await self._guarding.check_calls([] if is_dropped else self.calls)
        if found.unsupported and result["status"] in ("grounded", "flagged"):
            result["status"] = "blocked" if self._guarding.blocks else "flagged"
        result |= {
            "tool_calls": to_builtins(found.unsupported),
            "unchecked": [*sorted(self._codec.unchecked), *found.unchecked],
        }
        if self._guarding.repairs:
            result["withheld"] = to_builtins(self.withheld)
        if self._last.retract_from is not None:
            result["retract_from"] = self._last.retract_from
        return result

    @property
    def calls(self) -> list[Call]:
        return list(self.latest.calls.values())

    def _note(self, item: Item) -> bool:
        """Whether it is for the caller. In mid-answer, a continuation's reasoning would pass for answer."""
        if item.thinking and self._continuation:
            return False
        if item.verdict and item.verdict.release < item.verdict.end and self._went_on_with_calls:
            return False
        if item.thinking:
            self._codec.unchecked.add("reasoning")
        if item.withheld and self._guarding.repairs:
            self.withheld.append(item.withheld)
        if final := item.verdict or item.done:
            self._events.append(final)
        self.shown += item.thinking + item.text
        self._last = item
        return True

    async def _restart(self, repair: Repair) -> Continuation:
        self._continuation = await self._continuations.open(repair)
        return self._continuation
