"""What a request says about how to guard its answers."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from groundwire.detectors.text.arguments import ArgumentCheck, Findings
from groundwire.services.http.callers import Caller
from groundwire.services.http.errors import ApiError
from groundwire.services.http.proxy.codecs.codec import Asked, Call
from groundwire.services.settings import Settings
from groundwire.streaming.client.attempts import Restart
from groundwire.streaming.client.client import Client
from groundwire.streaming.client.gate import Item, Mode
from groundwire.streaming.client.refusing import RefusingTransport
from groundwire.streaming.client.repair import NOT_WITH_PASS_THROUGH, Attempts, ReplyPolicy
from groundwire.streaming.conversation import read_conversation
from groundwire.streaming.events import Offsets, Reason, Threshold
from groundwire.streaming.files.records import parse_record

_FROM_SETTINGS = ("pasted_context", "reasoning_first", "policy", "repair_attempts", "fallback", "fail_open")


# Unknown fields are refused, or a misspelt `policy` would pass for the default.
class GuardOptions(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A request's `groundwire` field. `sources` replaces the evidence that the messages hold."""

    sources: str | list[Any] | None = None
    question: str | None = None
    pasted_context: bool | None = None
    reasoning_first: bool | None = None
    policy: ReplyPolicy | None = None
    repair_attempts: Attempts | None = None
    fallback: str | None = None
    mode: Mode | None = None
    fail_open: bool | None = None
    threshold: Threshold | None = None
    offsets: Offsets = "chars"
    word_scores: bool = False


class Guarding:
    """For one request. A wrong one raises here, before anything is spent on the upstream."""

    def __init__(self, asked: Asked, options: GuardOptions, caller: Caller, settings: Settings) -> None:
        defaults = {name: getattr(settings, f"proxy_{name}") for name in _FROM_SETTINGS}
        chosen = caller.tenant.choose(asdict(options), defaults | {"mode": "hold_back", "threshold": None})
        if settings.proxy_shadow:
            chosen |= {"policy": "flag", "mode": "hold_back"}
        if chosen["policy"] == "repair" and chosen["mode"] == "pass_through":
            raise ApiError(400, "invalid_field", f"{NOT_WITH_PASS_THROUGH}.")
        caller.require_room()
        replaced = options.sources is not None
        self.answers, self._asked, self._options, self._chosen = asked.answers, asked, options, chosen
        self.fallback: str | None = chosen["fallback"]
        self.repairs: bool = chosen["policy"] == "repair"
        self.blocks: bool = chosen["policy"] != "flag"
        self._messages = [m for m in asked.messages if not replaced or m.role in ("user", "assistant")]
        self._sources = parse_record({"answer": "", "sources": options.sources if replaced else []}).sources
        self._pasted = chosen["pasted_context"] and not replaced
        self._client = Client(
            caller if asked.is_whole or replaced else RefusingTransport(Reason.UNSEEN_STATE),
            timeout=settings.verdict_seconds,
            fail_open=chosen["fail_open"],
        )

    def stream(
        self, deltas: AsyncIterable[object], restart: Restart, *, whole: bool
    ) -> AsyncGenerator[Item, None]:
        options, chosen = self._options, self._chosen
        return self._client.astream(
            deltas,
            self._sources,
            options.question,
            messages=self._messages,
            pasted_context=self._pasted,
            reasoning_first=chosen["reasoning_first"],
            mode="hold_back" if whole else chosen["mode"],
            policy=chosen["policy"],
            restart=restart,
            repair_attempts=chosen["repair_attempts"],
            threshold=chosen["threshold"],
            offsets=options.offsets,
            word_scores=options.word_scores,
        )

    async def check_calls(self, calls: Sequence[Call]) -> Findings:
        if not calls or not self._asked.is_whole:
            return Findings([], [f"tool_calls[{index}]" for index in range(len(calls))])
        return await asyncio.to_thread(self._check_calls, calls)

    def _check_calls(self, calls: Sequence[Call]) -> Findings:
        check = ArgumentCheck(read_conversation(self._sources, self._options.question, self._asked.messages))
        return check([(call.arguments, self._asked.schemas.get(call.name, {})) for call in calls])
