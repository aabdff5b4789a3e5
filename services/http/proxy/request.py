"""What a chat request says about how to guard its answer."""

from collections.abc import AsyncGenerator, AsyncIterable, Callable
from typing import Annotated, Any

from msgspec import Meta, Struct

from groundwire.services.settings import Settings
from groundwire.streaming.client.client import Client
from groundwire.streaming.client.gate import Item, Mode
from groundwire.streaming.events import Offsets, Policy, Source, Threshold
from groundwire.streaming.files.records import parse_record
from groundwire.streaming.transport import Transport

MOST_CHOICES = 128
_SOURCE_ROLES = {"system", "developer", "tool", "function"}
GuardChoice = Callable[[AsyncIterable[object]], AsyncGenerator[Item, None]]


# Unknown fields are refused, or a misspelt `policy` would pass for the default.
class GuardOptions(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Without `sources`, the system and tool messages are used; without `question`, the last user message."""

    sources: str | list[str | dict[str, Any]] | None = None
    question: str | None = None
    policy: Policy | None = None
    mode: Mode = "hold_back"
    fail_open: bool | None = None
    threshold: Threshold | None = None
    offsets: Offsets = "chars"
    word_scores: bool = False


class Part(Struct, frozen=True):
    text: str | None = None


class Message(Struct, frozen=True):
    role: str
    content: str | list[Part] | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n".join(part.text for part in self.content if part.text)
        return self.content or ""


class ChatRequest(Struct, frozen=True):
    """An OpenAI chat request. All of it but `groundwire` goes to the upstream, other fields included."""

    messages: list[Message]
    stream: bool | None = None
    n: Annotated[int, Meta(ge=1, le=MOST_CHOICES)] | None = None
    groundwire: GuardOptions | None = None

    def guard(self, transport: Transport, settings: Settings) -> GuardChoice:
        """Raises `MalformedRecord`, before anything is spent on the upstream."""
        options = self.groundwire or GuardOptions()
        given = self._message_sources() if options.sources is None else options.sources
        sources = parse_record({"answer": "", "sources": given}).sources
        asked = (message.text for message in reversed(self.messages) if message.role == "user")
        question = next(asked, None) if options.question is None else options.question
        fail_open = settings.proxy_fail_open if options.fail_open is None else options.fail_open
        client = Client(transport, timeout=settings.verdict_seconds, fail_open=fail_open)
        return lambda deltas: client.astream(
            deltas,
            sources,
            question,
            mode=options.mode if self.stream else "hold_back",
            policy=options.policy or settings.proxy_policy,
            threshold=options.threshold,
            offsets=options.offsets,
            word_scores=options.word_scores,
        )

    def _message_sources(self) -> list[Source]:
        return [
            Source(f"messages[{number}]", message.text)
            for number, message in enumerate(self.messages)
            if message.role in _SOURCE_ROLES and message.text
        ]
