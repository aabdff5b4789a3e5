"""Sorts what came before an answer into evidence and turns. Every interface goes through here."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from groundwire.streaming.events import Source, encode
from groundwire.streaming.messages import Function, Message
from groundwire.streaming.offsets import whole_characters
from groundwire.streaming.pasted_context import Pasted, split_pasted

_INSTRUCTING, _REPORTING = ("system", "developer"), ("tool", "function")
_MESSAGE_ID = "messages[{}]"
PRECEDING_CHARS = 2_000


class SourceText(NamedTuple):
    id: str
    text: str
    within: tuple[tuple[int, int], ...] = ()  # if only these ranges are evidence
    call: str = ""  # a tool's name and arguments, if this is its result
    from_message: bool = False


class Turn(NamedTuple):
    by_user: bool
    text: str


class Conversation(NamedTuple):
    """The user's turns are evidence only for the user's own circumstances. The assistant's never are."""

    sources: tuple[SourceText, ...]
    turns: tuple[Turn, ...] = ()
    needs_sources: bool = True  # a chat is checked even against no evidence
    preceding_text: str = ""  # the end of an answer that is being continued

    @property
    def question(self) -> str:
        return next((turn.text for turn in reversed(self.turns) if turn.by_user), "")

    @property
    def chars(self) -> int:
        return sum(len(source.text) + len(source.call) for source in self.sources) + sum(
            len(turn.text) for turn in self.turns
        )


def read_conversation(
    sources: Sequence[str | Source],
    question: str | None = None,
    messages: Sequence[Message] | None = None,
    pasted_context: bool = True,
) -> Conversation:
    evidence, turns = source_texts(sources), []
    calls: dict[str | None, Function] = {}
    for number, message in enumerate(messages or ()):
        name, text = _MESSAGE_ID.format(number), whole_characters(message.text)
        calls |= dict(_calls(message))
        if message.role in _REPORTING:
            function = calls.get(message.tool_call_id or message.name) or Function(message.name)
            evidence.append(SourceText(name, text, call=_describe(function), from_message=True))
        elif message.role in _INSTRUCTING:
            evidence.append(SourceText(name, text, from_message=True))
        elif message.role == "user":
            pasted = split_pasted(text) if pasted_context else Pasted([], text)
            if pasted.context:
                evidence.append(SourceText(name, text, tuple(pasted.context), from_message=True))
            turns.append(Turn(True, pasted.own_words))
        else:
            turns.append(Turn(False, text))
    if question and turns[-1:] != [asked := Turn(True, whole_characters(question))]:
        turns.append(asked)
    return Conversation(tuple(evidence), tuple(turn for turn in turns if turn.text), messages is None)


def source_texts(sources: Sequence[str | Source]) -> list[SourceText]:
    """The ids and texts that evidence refers to."""
    named = (
        Source(number, source) if isinstance(source, str) else source for number, source in enumerate(sources)
    )
    return [SourceText(whole_characters(str(source.id)), _as_text(source.text)) for source in named]


def _calls(message: Message) -> Iterator[tuple[str | None, Function]]:
    if message.function_call:
        yield message.function_call.name, message.function_call
    yield from ((call.id, call.function) for call in message.tool_calls or () if call.function)


def _describe(function: Function) -> str:
    return f"{whole_characters(function.name or 'tool')} {_as_text(function.arguments or '')}".strip()


def _as_text(value: object) -> str:
    return whole_characters(value) if isinstance(value, str) else encode(value).decode()
