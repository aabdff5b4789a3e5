"""What a request says about how to guard its answers."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, Sequence
from typing import Any

from msgspec import Struct, to_builtins

from groundwire.detectors.text.arguments import ArgumentCheck, Findings
from groundwire.services.http.proxy.codecs.codec import Asked, Codec, Json
from groundwire.services.settings import Settings
from groundwire.streaming.client.client import Client
from groundwire.streaming.client.gate import Item, Mode
from groundwire.streaming.client.refusing import RefusingTransport
from groundwire.streaming.conversation import read_conversation
from groundwire.streaming.events import Offsets, Outbound, Policy, Reason, Threshold
from groundwire.streaming.files.records import parse_record, summarize
from groundwire.streaming.transport import Transport


# Unknown fields are refused, or a misspelt `policy` would pass for the default.
class GuardOptions(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A request's `groundwire` field. `sources` replaces the evidence that the messages hold."""

    sources: str | list[Any] | None = None
    question: str | None = None
    pasted_context: bool | None = None
    reasoning_first: bool | None = None
    policy: Policy | None = None
    mode: Mode = "hold_back"
    fail_open: bool | None = None
    threshold: Threshold | None = None
    offsets: Offsets = "chars"
    word_scores: bool = False


class Guarding:
    """For one request. Raises `MalformedRecord`, before anything is spent on the upstream."""

    def __init__(self, asked: Asked, options: GuardOptions, transport: Transport, settings: Settings) -> None:
        def chosen(name: str) -> bool:
            own = getattr(options, name)
            return bool(getattr(settings, f"proxy_{name}") if own is None else own)

        replaced = options.sources is not None
        self.answers, self._asked, self._options = asked.answers, asked, options
        self._messages = [m for m in asked.messages if not replaced or m.role in ("user", "assistant")]
        self._sources = parse_record({"answer": "", "sources": options.sources if replaced else []}).sources
        self._pasted, self._reasoning_first = (
            chosen("pasted_context") and not replaced,
            chosen("reasoning_first"),
        )
        self._policy: Policy = "flag" if settings.proxy_shadow else options.policy or settings.proxy_policy
        self._client = Client(
            transport if asked.is_whole or replaced else RefusingTransport(Reason.UNSEEN_STATE),
            timeout=settings.verdict_seconds,
            fail_open=chosen("fail_open"),
        )

    @property
    def blocks(self) -> bool:
        return self._policy == "block"

    def stream(self, deltas: AsyncIterable[object], *, whole: bool = False) -> AsyncGenerator[Item, None]:
        options = self._options
        return self._client.astream(
            deltas,
            self._sources,
            options.question,
            messages=self._messages,
            pasted_context=self._pasted,
            reasoning_first=self._reasoning_first,
            mode="hold_back" if whole else options.mode,
            policy=self._policy,
            threshold=options.threshold,
            offsets=options.offsets,
            word_scores=options.word_scores,
        )

    async def result(self, events: Sequence[Outbound], codec: Codec) -> Json:
        """Of the text and the tool calls together."""
        result: Json = to_builtins(summarize(events[-1].stream, events))
        found = await asyncio.to_thread(self._check_calls, codec) if codec.calls else Findings([], [])
        if found.unsupported and result["status"] in ("grounded", "flagged"):
            result["status"] = "blocked" if self.blocks else "flagged"
        return result | {
            "tool_calls": to_builtins(found.unsupported),
            "unchecked": [*sorted(codec.unchecked), *found.unchecked],
        }

    def _check_calls(self, codec: Codec) -> Findings:
        calls, schemas = list(codec.calls.values()), self._asked.schemas
        if not self._asked.is_whole:
            return Findings([], [f"tool_calls[{index}]" for index in range(len(calls))])
        check = ArgumentCheck(read_conversation(self._sources, self._options.question, self._asked.messages))
        return check([(call.arguments, schemas.get(call.name, {})) for call in calls])
