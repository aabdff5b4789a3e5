"""What the judge is asked. An answer's prompts begin alike, so a provider's prefix cache serves them."""

from collections.abc import Iterable
from functools import cached_property
from html import escape
from importlib.resources import files

from groundwire.detectors.sources.dialogue import last_words
from groundwire.detectors.sources.index import SourceIndex
from groundwire.detectors.text.claims import Claim
from groundwire.streaming.conversation import Conversation, SourceText

Prompt = list[dict[str, str]]  # chat messages

RULES = files(__package__).joinpath("rules.txt").read_text("utf-8")
_WHOLE_EVIDENCE_CHARS, _RETRIEVED_CHARS = 24_000, 6_000
_CONVERSATION_CHARS = 6_000
_NAME_CHARS = 300


def evidence_ranges(source: SourceText) -> tuple[tuple[int, int], ...]:
    return source.within or ((0, len(source.text)),)


class Prompter:
    """For one answer."""

    def __init__(self, conversation: Conversation, index: SourceIndex) -> None:
        self._conversation, self._index = conversation, index

    def prompt(self, claim: Claim, answer_so_far: str) -> Prompt:
        blocks = (
            self._whole_evidence or self._retrieved_evidence(claim),
            self._turns,
            _block("answer_so_far", answer_so_far),
            _block("sentence", claim.sentence.text.strip()),
        )
        return [{"role": "system", "content": RULES}, {"role": "user", "content": "\n".join(blocks)}]

    @cached_property
    def _whole_evidence(self) -> str | None:
        sources = self._conversation.sources
        if sum(len(source.text) for source in sources) > _WHOLE_EVIDENCE_CHARS:
            return None
        return _evidence(
            (source, "\n".join(source.text[start:end] for start, end in evidence_ranges(source)))
            for source in sources
        )

    def _retrieved_evidence(self, claim: Claim) -> str:
        index, lines = self._index, dict[int, list[str]]()
        for number in sorted({*claim.read, *index.retrieve(claim.terms, claim.context, _RETRIEVED_CHARS)}):
            lines.setdefault(index.passages[number].source, []).append(index.passages[number].labelled)
        return _evidence((index.sources[source], "\n".join(own)) for source, own in lines.items())

    @cached_property
    def _turns(self) -> str:
        kept, room = [], _CONVERSATION_CHARS
        for turn in reversed(self._conversation.turns):
            if room > 0:
                kept.append(_block("user" if turn.by_user else "assistant", last_words(turn.text, room)))
            room -= len(turn.text)
        return "\n".join(["<conversation>", *reversed(kept), "</conversation>"])


def _evidence(texts: Iterable[tuple[SourceText, str]]) -> str:
    blocks = (
        _block("tool_result", text, f' call="{escape(source.call[:_NAME_CHARS])}"')
        if source.call
        else _block("source", text, f' id="{escape(source.id[:_NAME_CHARS])}"')
        for source, text in texts
        if text
    )
    return "\n".join(["<evidence>", *blocks, "</evidence>"])


def _block(name: str, text: str, attributes: str = "") -> str:
    """Escaped, the text can neither end its block nor hold a chat template's `<|...|>` tokens."""
    return f"<{name}{attributes}>\n{escape(text, quote=False)}\n</{name}>"
