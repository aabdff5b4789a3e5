"""A closed sentence as a claim: its words without markup, and the passages that it is checked against."""

from dataclasses import dataclass

from groundwire.detectors.sources.index import SourceIndex, search_terms
from groundwire.detectors.sources.tables import Table, read_tick
from groundwire.detectors.text.ranges import Range
from groundwire.detectors.text.terms import fold, is_content
from groundwire.streaming.segmenter import Sentence, Word

_KEPT_SYMBOLS = frozenset(".,:;!?()\"'“”‘’-–—/&%+=°~<>≤≥±×−$£€¥")
_POINTERS = frozenset(("passage", "passages", "source", "sources", "doc", "document", "step"))
_CITATION_WORDS = 8
_FEW_SOURCES = 5  # one source string often holds several numbered passages
_QUESTION_CHARS = 1000
_PRECEDING_CHARS = 600
_SELF_CONTAINED_CHARS = 140


@dataclass(frozen=True, slots=True)
class Claim:
    sentence: Sentence
    text: str  # plain, with table cells named by their columns
    places: tuple[
        Range | None, ...
    ]  # of each word in `text`; None for markup, list numbers and citation marks
    terms: set[str]
    context: set[str]  # of the question, the heading and the sentence before
    asked: set[str]  # of the question alone
    retrieved: list[int]  # passages, best first
    preceding: str  # the end of the question and of the answer so far
    lead_in: str  # the same as plain text: as much as a sentence this short needs to be understood


class ClaimReader:
    """Reads one answer's sentences in order."""

    def __init__(self, index: SourceIndex, question: str, premise_chars: int) -> None:
        self._index, self._premise_chars = index, premise_chars
        self.question_terms = search_terms(question[-_QUESTION_CHARS:])
        self._preceding = f"{question[-_PRECEDING_CHARS:]}\n"
        self._said = " ".join(question[-_SELF_CONTAINED_CHARS:].split())
        self._table = Table()
        self._item = 0  # the last list number
        self._heading: set[str] = set()
        self._previous: set[str] = set()

    def read(self, sentence: Sentence) -> Claim:
        text, places = self._plain(sentence)
        terms = search_terms(text)
        context = self.question_terms | self._heading | self._previous
        self._previous = terms
        if sentence.words and (
            sentence.words[0].text[0] == "#" or sentence.words[-1].text.strip("*") in (":", "")
        ):
            self._heading = terms
        retrieved = self._index.retrieve(terms, context, self._premise_chars)
        lead_in = _last_words(self._said, _SELF_CONTAINED_CHARS - len(text))
        claim = Claim(
            sentence, text, places, terms, context, self.question_terms, retrieved, self._preceding, lead_in
        )
        self._said = f"{self._said} {punctuated(text)}".strip()[-_SELF_CONTAINED_CHARS:]
        self._preceding = (self._preceding + sentence.text)[-_PRECEDING_CHARS:]
        return claim

    def _plain(self, sentence: Sentence) -> tuple[str, tuple[Range | None, ...]]:
        words = sentence.words
        line = sentence.text.lstrip()
        origin = sentence.end - len(line)
        cells = self._table.read(line.rstrip(), sentence.text[: len(sentence.text) - len(line)])
        labels = {origin + cell.start: (", " if n else "") + cell.label for n, cell in enumerate(cells)}
        marks = self._list_number(sentence) | _citation_marks(words, self._index.source_count)
        text, spaced = "", False
        places: list[Range | None] = []
        for place, word in enumerate(words):
            if word.start in labels:
                text, spaced = text + labels[word.start], False
            else:
                spaced = spaced or bool(word.gap)
            kept = "".join(filter(_KEPT_SYMBOLS.__contains__, word.text)) if word.is_symbol else word.text
            if word.start in labels and read_tick(word.text) != word.text:
                kept = read_tick(word.text)
            is_bullet = word.is_symbol and not text and not _is_sign(words, place)
            if place in marks or not kept or is_bullet:
                places.append(None)
                continue
            text += " " * (spaced and bool(text) and kept not in ".,") + kept
            spaced = False
            places.append((len(text) - len(kept), len(text)))
        return text, tuple(places)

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


def punctuated(text: str) -> str:
    """Ended as a sentence, which a list item or a field is not."""
    return text if not text or text[-1] in '.!?:"”' else f"{text}."


def _last_words(text: str, chars: int) -> str:
    return text if len(text) <= chars else text[len(text) - max(chars, 0) :].partition(" ")[2]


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
