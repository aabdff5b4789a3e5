"""Cuts growing text into words and sentences. Where the text was cut into deltas changes nothing."""

from collections.abc import Iterator
from typing import NamedTuple

import regex

MAX_WORD_CHARS = 48
MAX_SENTENCE_WORDS = 96
_CUT_AT_COMMA_AFTER = 64
_LAZY_CHARS = 4096

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTERS = rf"[[\p{{L}}\p{{N}}]--[{_UNSPACED}]][[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]*"
_JOINER = r"(?<=\d)[.,:](?=\d)|(?<=\p{L})['’](?=\p{L})|(?<=(?<![\p{L}\d])\p{L})\.(?=\p{L})"
_WORD = regex.compile(
    rf"(?:\p{{Sc}}(?=\d))?{_LETTERS}(?:(?:{_JOINER}){_LETTERS})*(?:(?<=\d)%)?"
    rf"|[{_UNSPACED}]"
    rf"|(?:(?!\p{{Sc}}\d)[^\s\p{{L}}\p{{N}}{_UNSPACED}])+"
    r"|\S",
    regex.V1,
)
_NOT_SPACE = regex.compile(r"\S")
_SPACE = regex.compile(r"\s")
_STOP = regex.compile(r"[.!?…।؟][\"'”’)\]*_]*$")
_CITED_STOP = regex.compile(r"[.!?](?:\[\^?[\d, ]+\])+$")
_CJK_STOP = regex.compile(r"[。！？]")
_TITLES = frozenset(("mr mrs ms dr prof st mt sen rep gov gen lt col sgt capt rev").split())
_LINKING = ("vs", "e.g", "i.e", "cf")
_SHORTENED = frozenset(
    (
        "etc inc ltd co corp jr sr no approx dept est fig vol ft oz lb lbs min max tel ext ave rd jan feb "
        "mar apr jun jul aug sep sept oct nov dec"
    ).split()
)


class Word(NamedTuple):
    """A word, a number or a run of symbols. `gap` is the white space before it."""

    text: str
    start: int
    gap: str

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def is_symbol(self) -> bool:
        return not (self.text[0].isalnum() or self.text[1:2].isalnum())


class Sentence(NamedTuple):
    """Sentences tile the text: each holds the white space before it. The last may have no words."""

    start: int
    text: str
    words: tuple[Word, ...]

    @property
    def end(self) -> int:
        return self.start + len(self.text)


class Segmenter:
    """Yields each word once later text cannot change it, and each sentence after its last word."""

    def __init__(self) -> None:
        self._text = ""  # from the start of the open sentence
        self._origin = 0  # where `_text` lies in the whole
        self._head = 0  # the open sentence's start in `_text`
        self._cursor = 0  # the last word's end in `_text`
        self._scanned = 0  # white space up to here has been seen
        self._words: list[Word] = []

    def feed(self, text: str, *, last: bool = False) -> list[Word | Sentence]:
        self._text += text
        found: list[Word | Sentence] = []
        while True:
            following = _NOT_SPACE.search(self._text, self._scanned)
            self._scanned = start = following.start() if following else len(self._text)
            gap = self._text[self._cursor : start]
            if self._words and self._ends_sentence(gap, following.group() if following else ""):
                found.append(self._close(self._cursor))
            end = self._settled_end(start, last) if following else None
            if end is None:
                break
            self._words.append(Word(self._text[start:end], self._origin + start, gap))
            found.append(self._words[-1])
            self._cursor = self._scanned = end
        if last and self._head < len(self._text):
            found.append(self._close(len(self._text)))
        self._forget_closed()
        return found

    def _settled_end(self, start: int, last: bool) -> int | None:
        # Two more characters settle a word: "3." may yet become "3.5".
        match = _WORD.match(self._text, start, start + MAX_WORD_CHARS + 2)
        assert match
        end = min(match.end(), start + MAX_WORD_CHARS)
        settled = last or end + 2 <= len(self._text) or _SPACE.match(self._text, end)
        return end if settled else None

    def _ends_sentence(self, gap: str, following: str) -> bool:
        words = self._words
        final = words[-1].text
        if "\n" in gap or len(words) >= MAX_SENTENCE_WORDS:
            return True
        if not final.isascii() and _CJK_STOP.search(final):
            return True
        if not gap or final[-1].isalnum():
            return False
        if len(words) >= _CUT_AT_COMMA_AFTER and final in (",", ";"):
            return True
        if words[0].text[0] == "|":  # a table's row ends with its line
            return False
        if final[-1] == "]" and _CITED_STOP.search("".join(word.gap + word.text for word in words[-9:])):
            return True
        if len(words) < 2 or not _STOP.search(final):
            return False
        if final[0] != ".":
            return final[0] not in "!?" or final in ("!", "?") or following.isupper()
        before = words[-2].text
        is_list_number = len(before) <= 1 + before.isdigit() and all(word.is_symbol for word in words[:-2])
        is_initial = len(before) == 1 and before.isupper() and bool(words[-2].gap)
        is_title = before.lower() in _TITLES
        if (is_title and before.istitle()) or before.lower() in _LINKING or is_initial or is_list_number:
            return False
        if (
            is_title  # in lower case it may be a unit or a word: "40 ms.", "ask your rep."
            or before.lower() in _SHORTENED
            or final.startswith("..")
            or (before[1:2] == "." and before[0].isalpha())
        ):
            return following.isupper() and not before[:3].isupper()
        return True

    def _close(self, end: int) -> Sentence:
        sentence = Sentence(self._origin + self._head, self._text[self._head : end], tuple(self._words))
        self._head = end
        self._words = []
        return sentence

    def _forget_closed(self) -> None:
        # One character stays, for the word pattern to look back at.
        if (closed := self._head - 1) > 0:
            self._text = self._text[closed:]
            self._origin += closed
            self._head -= closed
            self._cursor -= closed
            self._scanned -= closed


def split_sentences(text: str) -> Iterator[Sentence]:
    segmenter = Segmenter()
    for start in range(0, len(text), _LAZY_CHARS):
        end = start + _LAZY_CHARS
        parts = segmenter.feed(text[start:end], last=end >= len(text))
        yield from (part for part in parts if isinstance(part, Sentence))


def split_words(text: str) -> list[Word]:
    """For whole texts whose sentences do not matter, at a third of the cost."""
    words, cursor = [], 0
    for match in _WORD.finditer(text):
        for start in range(*match.span(), MAX_WORD_CHARS):
            end = min(start + MAX_WORD_CHARS, match.end())
            words.append(Word(text[start:end], start, text[cursor:start]))
            cursor = end
    return words
