"""Cuts the evidence into the fixed windows that the verifier reads once, and picks a sentence's."""

import html
from collections.abc import Sequence
from itertools import chain

import regex

from groundwire.detectors.sources.index import SourceIndex
from groundwire.detectors.sources.passages import Passage
from groundwire.detectors.text.markup import read_ticks
from groundwire.detectors.text.spelling import respell
from groundwire.detectors.text.terms import punctuated

_WINDOW_CHARS = 480
_HEADER_CHARS, _TITLE_CHARS = 160, 70
_OUTCOME = regex.compile(r"(?i)(?:tool|function|(?:http )?status(?: code)?|error|ok|success)\b")
_OUTCOME_DEPTH = 2  # words in the path above such a field; a deeper one is some record's, not the call's


class Windows:
    """A window is a run of one source's passages. No other source has a say, so streams can share it."""

    def __init__(self, index: SourceIndex) -> None:
        self._index = index
        self.members: list[list[int]] = []
        self._window_of: list[int] = []
        self._sizes: list[int] = []
        self._headers: dict[int, str] = {}
        self._texts: dict[int, tuple[str, ...]] = {}
        self._outcome: int | None = None  # the passage that tells how the last tool call went
        previous = None
        for number, passage in enumerate(index.passages):
            begins = previous is None or previous.source != passage.source
            size = len(_in_run(passage, previous))
            if begins or self._sizes[-1] + size > _WINDOW_CHARS:
                self.members.append([])
                self._sizes.append(0)
            self.members[-1].append(number)
            self._window_of.append(len(self.members) - 1)
            self._sizes[-1] += size
            self._note_header(number, passage, begins)
            previous = passage

    def _note_header(self, number: int, passage: Passage, begins: bool) -> None:
        """A source's title, or a tool's name and status, stands before each of its later windows."""
        header = self._headers.setdefault(passage.source, "")
        tells = not passage.is_prose and not passage.listed and len(passage.path.split()) < _OUTCOME_DEPTH
        if tells and (_OUTCOME.match(passage.text) or _OUTCOME.match(passage.path)):
            self._outcome = number
        elif not begins or len(passage.labelled) > _TITLE_CHARS or passage.text.endswith((".", "?", "!")):
            return
        if len(header) + len(passage.labelled) <= _HEADER_CHARS:
            self._headers[passage.source] = f"{header} {punctuated(passage.labelled)}".strip()

    def choose(self, retrieved: Sequence[int], asked: Sequence[int], room: int) -> list[int]:
        """`asked` answer the question: without them, an answer that says there is no answer looks true."""
        if sum(self._sizes) <= room:
            return list(range(len(self.members)))
        outcome = [] if self._outcome is None else [self._outcome]
        chosen: list[int] = []
        for passage in chain(retrieved[:2], asked[:1], outcome, retrieved[2:], asked[1:]):
            window = self._window_of[passage]
            if window not in chosen and (self._sizes[window] <= room or not chosen):
                chosen.append(window)
                room -= self._sizes[window]
        return sorted(chosen)

    def text(self, window: int) -> tuple[str, ...]:
        """Its header, which may be empty, and then each member."""
        if window not in self._texts:
            passages = [self._index.passages[number] for number in self.members[window]]
            first = self.members[window][0]
            continues = first > 0 and self._index.passages[first - 1].source == passages[0].source
            lines = [punctuated(_in_run(*pair)) for pair in zip(passages, [None, *passages], strict=False)]
            header = self._headers[passages[0].source] if continues else ""
            self._texts[window] = tuple(map(_readable, (header, *lines)))
        return self._texts[window]


def _in_run(passage: Passage, previous: Passage | None) -> str:
    same = previous and (previous.source, previous.path) == (passage.source, passage.path)
    return passage.text if same else passage.labelled


def _readable(text: str) -> str:
    return respell(read_ticks(" ".join(html.unescape(text).replace("**", "").lstrip("# ").split())))
