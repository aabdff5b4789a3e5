"""A closed sentence as a claim: what it says, what led up to it, and what it is checked against."""

from dataclasses import dataclass

from groundwire.detectors.bundle.profiles import Profile
from groundwire.detectors.sources.dialogue import Dialogue, last_words
from groundwire.detectors.sources.index import SourceIndex, search_terms
from groundwire.detectors.sources.provenance import Provenance, Tracer
from groundwire.detectors.sources.windows import Windows
from groundwire.detectors.text.plain import PlainReader
from groundwire.detectors.text.ranges import Range
from groundwire.detectors.text.terms import fold, punctuated
from groundwire.streaming.segmenter import Sentence, split_sentences

_PRECEDING_CHARS = 600
_QUESTION_CHARS, _PREVIOUS_CHARS, _HEADING_CHARS = 100, 80, 60
_SHORT_CHARS, _BARE_TERMS, _OPENING_WORDS = 40, 2, 4
_REFERRING = frozenset(
    "it it's its it'll they they're their them that that's this these those he she his her both".split()
)
_INFORMATIVE_SHARE = 0.4


@dataclass(frozen=True, slots=True)
class Claim:
    sentence: Sentence
    text: str
    places: tuple[
        Range | None, ...
    ]  # of each word in `text`; None for markup, list numbers and citation marks
    cited: list[int]  # the words that are a citation mark's numbers
    terms: set[str]
    context: set[str]  # of the question, the heading and the sentence before
    asked: set[str]  # of the question alone
    retrieved: list[int]  # passages, best first
    windows: tuple[tuple[str, ...], ...]  # of the evidence: each a header and its passages
    read: list[int]  # the passages in them, in order
    said: tuple[str, ...]  # windows of the turns before the answer
    provenance: Provenance
    preceding: str  # the end of the question and of the answer so far
    lead_in: str  # what it needs to be understood

    @property
    def judged(self) -> list[bool]:
        """For each word, whether it is more than markup or punctuation."""
        return [
            place is not None and any(map(str.isalnum, self.text[slice(*place)])) for place in self.places
        ]


class ClaimReader:
    """Reads one answer's sentences in order. Both indexes must be built."""

    def __init__(self, index: SourceIndex, dialogue: Dialogue, profile: Profile) -> None:
        self._index, self.dialogue, self._profile = index, dialogue, profile
        self._plain, self._windows = PlainReader(len(index.sources)), Windows(index)
        self._tracer = Tracer(index, dialogue.index)
        self._answering = index.retrieve(dialogue.question_terms, set(), profile.premise_chars)
        self._question = last_words(" ".join(dialogue.question.rpartition("\n")[2].split()), _QUESTION_CHARS)
        self._preceding = f"{dialogue.question[-_PRECEDING_CHARS:]}\n"
        self._heading = self._previous = ""

    def recall(self, shown: str) -> None:
        """Text that came before the answer's own, which its first sentence may lean on."""
        for sentence in split_sentences(shown):
            text = self._plain.read(sentence)[0]
            self._remember(sentence, text, search_terms(text))

    def likely_windows(self) -> list[tuple[str, ...]]:
        """Those that an answer to the question will probably need."""
        chosen = self._windows.choose(self._answering, [], self._profile.windows_chars)
        return [self._windows.text(window) for window in chosen]

    def read(self, sentence: Sentence) -> Claim:
        text, places, cited, is_listed = self._plain.read(sentence)
        terms, asked = search_terms(text), self.dialogue.question_terms
        context = asked | search_terms(f"{self._heading} {self._previous}")
        retrieved = self._index.retrieve(terms, context, self._profile.premise_chars)
        chosen = self._windows.choose(
            retrieved, self._answering if asked else [], self._profile.windows_chars
        )
        read = [number for window in chosen for number in self._windows.members[window]]
        claim = Claim(
            sentence=sentence,
            text=text,
            places=places,
            cited=cited,
            terms=terms,
            context=context,
            asked=asked,
            retrieved=retrieved,
            windows=tuple(map(self._windows.text, chosen)),
            read=read,
            said=self.dialogue.for_claim(terms),
            provenance=self._tracer.trace(text, places, list(dict.fromkeys([*retrieved, *read]))),
            preceding=self._preceding,
            lead_in=self._lead_in(text, terms, is_listed),
        )
        self._remember(sentence, text, terms)
        return claim

    def _lead_in(self, text: str, terms: set[str], is_listed: bool) -> str:
        opening = (fold(word.strip(",.")) for word in text.split()[:_OPENING_WORDS])
        leans_back = len(text) < _SHORT_CHARS or not _REFERRING.isdisjoint(opening)
        is_bare = sum(not key.startswith("#") for key in terms) <= _BARE_TERMS
        if is_listed:
            return self._heading
        replies = is_bare or (leans_back and not self._previous) or fold(text[:4]).startswith(("yes", "no,"))
        return " ".join(filter(None, (self._question * replies, self._previous * leans_back)))

    def _remember(self, sentence: Sentence, text: str, terms: set[str]) -> None:
        """A sentence that says nothing of the evidence is passed over, so pleasantries change no lead-in."""
        self._preceding = (self._preceding + sentence.text)[-_PRECEDING_CHARS:]
        known = sum(key in self._index.holders for key in terms)
        if known and known >= _INFORMATIVE_SHARE * len(terms):
            self._previous = punctuated(
                text if len(text) <= _PREVIOUS_CHARS else text[:_PREVIOUS_CHARS].rpartition(" ")[0]
            )
        words = sentence.words
        if words and (words[0].text[0] == "#" or words[-1].text.strip("*") in (":", "")):
            self._heading = punctuated(last_words(text, _HEADING_CHARS))
