"""A sentence's words without their markup, list numbers and citation marks."""

from typing import NamedTuple

from groundwire.detectors.sources.tables import Table
from groundwire.detectors.text.markup import tag_ranges, tick_word
from groundwire.detectors.text.ranges import Range
from groundwire.detectors.text.terms import fold, is_content
from groundwire.streaming.segmenter import Sentence, Word

_KEPT_SYMBOLS = frozenset(".,:;!?()\"'“”‘’-–—/&%+=°~<>≤≥±×−$£€¥")
_POINTERS = frozenset(("passage", "passages", "source", "sources", "doc", "document", "step"))
_CITATION_WORDS = 8
_FEW_SOURCES = 5  # one source string often holds several numbered passages


class Plain(NamedTuple):
    text: str  # with table cells named by their columns
    places: tuple[
        Range | None, ...
    ]  # of each word in `text`; None for markup, list numbers and citation marks
    cited: list[int]  # the words that are a citation mark's numbers
    is_listed: bool  # a list's item or a table's row


class PlainReader:
    """Reads one answer's sentences in order."""

    def __init__(self, source_count: int) -> None:
        self._source_count = source_count
        self._table = Table()
        self._item = 0  # the last list number

    def read(self, sentence: Sentence) -> Plain:
        words = sentence.words
        line = sentence.text.lstrip()
        origin = sentence.end - len(line)
        cells = self._table.read(line.rstrip(), sentence.text[: len(sentence.text) - len(line)])
        labels = {origin + cell.start: (", " if n else "") + cell.label for n, cell in enumerate(cells)}
        numbering, citing = self._list_number(sentence), _citation_marks(words, self._source_count)
        tagged = {origin + at for start, end in tag_ranges(line) for at in range(start, end)}
        is_fence = line.startswith("```") and len(words) == 2  # its one word names a language
        text, spaced, bulleted = "", False, False
        places: list[Range | None] = []
        for place, word in enumerate(words):
            if word.start in labels:
                text, spaced = text + labels[word.start], False
            else:
                spaced = spaced or bool(word.gap)
            kept = "".join(own for at, own in enumerate(word.text, word.start) if at not in tagged)
            tick = tick_word(kept)
            joins = kept in ("_", "@") and not word.gap and text[-1:].isalnum() and _runs_on(words, place)
            if word.is_symbol and not joins:
                kept = tick or "".join(filter(_KEPT_SYMBOLS.__contains__, kept))
            is_bullet = word.is_symbol and not tick and not text and not _is_sign(words, place)
            bulleted |= is_bullet and word.text in ("-", "*", "•")
            if place in numbering or place in citing or not kept or is_bullet or is_fence:
                spaced |= word.start in tagged and word.text == "br"
                places.append(None)
                continue
            text += " " * ((spaced or bool(tick)) and text[-1:] not in ("", " ") and kept not in ".,") + kept
            places.append((len(text) - len(kept), len(text)))
            if spaced := bool(tick) and place + 1 < len(words) and not words[place + 1].is_symbol:
                text += ":"
        is_step = any(fold(words[place].text) == "step" for place in citing)
        cited = [place for place in sorted(citing) if words[place].text.isdecimal() and not is_step]
        return Plain(text, tuple(places), cited, bool(cells or numbering or bulleted))

    def _list_number(self, sentence: Sentence) -> set[int]:
        """The places of "2." where it begins a line, or goes on with a list inside one."""
        words = sentence.words
        first = next((place for place, word in enumerate(words) if not word.is_symbol), len(words))
        if (
            first + 2 >= len(words)
            or not words[first].text.isdecimal()
            or words[first + 1].text[0] not in ".)"
        ):
            return set()
        number, begins_line = int(words[first].text), sentence.start == 0 or "\n" in words[0].gap
        if number not in (1, self._item + 1) and not (begins_line and number < 100):
            return set()
        self._item = number
        return {first, first + 1}


def _runs_on(words: tuple[Word, ...], place: int) -> bool:
    return place + 1 < len(words) and not words[place + 1].gap and not words[place + 1].is_symbol


def _is_sign(words: tuple[Word, ...], place: int) -> bool:
    following = words[place + 1 : place + 2]
    return (
        bool(following)
        and not following[0].gap
        and following[0].text[0].isdigit()
        and words[place].text in "-−+<>."
    )


def _citation_marks(words: tuple[Word, ...], sources: int) -> set[int]:
    """The places of "[1]", "[doc-2]" and "(Passage 3)". A bare number that is no source's is a value."""
    marks: set[int] = set()
    opened = None
    for place, word in enumerate(words):
        if word.is_symbol and opened is not None and any(closer in word.text for closer in "])"):
            inside = [other.text for other in words[opened + 1 : place] if is_content(other.text)]
            numbers = [int(text) for text in inside if text.isdecimal()]
            pointers = sum(fold(text) in _POINTERS for text in inside)
            bare = "[" in words[opened].text and max(numbers, default=0) <= max(sources, _FEW_SOURCES)
            only_cites = 0 < len(inside) == len(numbers) + pointers
            if only_cites and (pointers or bare) and place - opened <= _CITATION_WORDS:
                marks.update(range(opened, place + 1))
            opened = None
        if word.is_symbol and word.text[-1] in "[(^":
            opened = place
    return marks
