"""What a chat request says about how to guard its answer."""

from collections.abc import AsyncGenerator, AsyncIterable, Callable
from typing import Annotated, Any

from msgspec import Meta, Struct

from groundwire.services.settings import Settings
from groundwire.streaming.client.client import Client
from groundwire.streaming.client.gate import Item, Mode
from groundwire.streaming.events import Offsets, Policy, Threshold
from groundwire.streaming.files.records import parse_record
from groundwire.streaming.messages import Message
from groundwire.streaming.transport import Transport

MOST_CHOICES = 128
GuardChoice = Callable[[AsyncIterable[object]], AsyncGenerator[Item, None]]


# Unknown fields are refused, or a misspelt `policy` would pass for the default.
class GuardOptions(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """`sources` replaces the evidence that the messages hold."""

    sources: str | list[str | dict[str, Any]] | None = None
    question: str | None = None
    pasted_context: bool = True
    policy: Policy | None = None
    mode: Mode = "hold_back"
    fail_open: bool | None = None
    threshold: Threshold | None = None
    offsets: Offsets = "chars"
    word_scores: bool = False


class ChatRequest(Struct, frozen=True):
    """An OpenAI chat request. All of it but `groundwire` goes to the upstream, other fields included."""

    messages: list[Message]
    stream: bool | None = None
    n: Annotated[int, Meta(ge=1, le=MOST_CHOICES)] | None = None
    groundwire: GuardOptions | None = None

    def guard(self, transport: Transport, settings: Settings) -> GuardChoice:
        """Raises `MalformedRecord`, before anything is spent on the upstream."""
        options = self.groundwire or GuardOptions()
        messages, replaced = self.messages, options.sources is not None
        if replaced:
            messages = [message for message in messages if message.role in ("user", "assistant")]
        sources = parse_record({"answer": "", "sources": options.sources if replaced else []}).sources
        fail_open = settings.proxy_fail_open if options.fail_open is None else options.fail_open
        client = Client(transport, timeout=settings.verdict_seconds, fail_open=fail_open)
        return lambda deltas: client.astream(
            deltas,
            sources,
            options.question,
            messages=messages,
            pasted_context=options.pasted_context and not replaced,
            mode=options.mode if self.stream else "hold_back",
            policy=options.policy or settings.proxy_policy,
            threshold=options.threshold,
            offsets=options.offsets,
            word_scores=options.word_scores,
        )
