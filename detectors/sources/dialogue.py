"""What the user and the assistant said before the answer. It is kept apart from the evidence."""

from collections.abc import Sequence

from groundwire.detectors.sources.index import SourceIndex, search_terms
from groundwire.detectors.text.spelling import respell
from groundwire.streaming.conversation import SourceText, Turn

_QUESTION_CHARS = 1000
_RECENT_CHARS, _ASSISTANT_CHARS, _RECALLED_CHARS = 560, 200, 240


class Dialogue:
    def __init__(self, turns: Sequence[Turn]) -> None:
        own = [turn.text for turn in turns if turn.by_user]
        self.question = own[-1][-_QUESTION_CHARS:] if own else ""
        self.question_terms = search_terms(self.question)
        self.index = SourceIndex([SourceText("", text) for text in own])  # of the user's turns alone
        lines, room = [], _RECENT_CHARS
        for turn in reversed(turns):
            if room <= 0:
                break
            kept = last_words(turn.text, room if turn.by_user else min(room, _ASSISTANT_CHARS))
            lines.append(f"{'user' if turn.by_user else 'agent'}: {kept}")
            room -= len(kept) + len("agent: ")
        self._recent = " ".join(" ".join(reversed(lines)).split())
        self._spelled = respell(self._recent)

    def for_claim(self, terms: set[str]) -> tuple[str, ...]:
        """The last turns, and whatever the user said before them that bears on these terms."""
        found = (
            self.index.retrieve(terms, set(), _RECALLED_CHARS) if terms & self.index.holders.keys() else []
        )
        older = [
            text
            for number in sorted(found)
            if terms & self.index.terms[number]
            and (text := " ".join(self.index.passages[number].labelled.split())) not in self._recent
        ]
        recalled = respell(f"user: {' '.join(older)}") if older else ""
        return tuple(filter(None, (recalled, self._spelled)))


def last_words(text: str, chars: int) -> str:
    return text if len(text) <= chars else text[len(text) - max(chars, 0) :].partition(" ")[2]
