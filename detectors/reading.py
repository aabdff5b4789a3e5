"""One stream inside the fused detector: what it has been given, and how far each part has come."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from groundwire.detectors.analyzer.analyzer import Analyzer
from groundwire.detectors.analyzer.feed import Feed
from groundwire.detectors.bigru import LAYERS, UNITS
from groundwire.detectors.bundle import Manifest
from groundwire.detectors.claims import Claim, ClaimReader
from groundwire.detectors.features.sentence import SentenceFeatures
from groundwire.detectors.features.text import TextFeatures
from groundwire.detectors.judge import Judge
from groundwire.detectors.language import LanguageWatch
from groundwire.detectors.premise import queries
from groundwire.detectors.sentence_detector import Query, Reply, Role
from groundwire.detectors.sources.index import SourceIndex
from groundwire.streaming.events import Reason
from groundwire.streaming.scheduler import Demand
from groundwire.streaming.scoring import SourceText
from groundwire.streaming.segmenter import Sentence, Word

# An answer sent whole is taken in this far ahead of its verdicts, which bounds a step's time and memory.
_SENTENCES_AHEAD = 12


@dataclass
class OpenSentence:
    """Closed in the text, and not yet judged. Trailing white space has no claim."""

    stream: str
    sentence: Sentence
    claim: Claim | None = None
    queries: dict[Role, Query] = field(default_factory=dict)
    replies: dict[Role, Reply] = field(default_factory=dict)
    failed: bool = False
    abandoned: bool = False


class Readers:
    """What a stream needs once its sources are indexed."""

    def __init__(self, reading: "StreamReading", analyzer: Analyzer, manifest: Manifest) -> None:
        index = reading.index
        self.feed = Feed(analyzer, index, reading.question)
        self.claims = ClaimReader(index, reading.question, manifest.profile.premise_chars)
        self.language = LanguageWatch(index)
        self.text = TextFeatures(index, self.claims.question_terms)
        self.sentences = SentenceFeatures(index, manifest.widths.entailment)
        self.judge = Judge(manifest.decision, reading.threshold, index, reading.sources)
        self.with_observer = manifest.profile.observer is not None


class StreamReading:
    readers: Readers  # set when it is indexed

    def __init__(
        self,
        stream: str,
        question: str,
        sources: Sequence[SourceText],
        threshold: float | None,
        device: torch.device,
    ) -> None:
        self.stream, self.question, self.sources, self.threshold = stream, question, sources, threshold
        self.index = SourceIndex([source.text for source in sources])
        self.admitted = self.closed = False
        self.refusal: Reason | None = None
        self.unread_words: deque[Word] = deque()  # in the analyzer's queue
        self.sentences: deque[OpenSentence] = deque()
        self.unasked: list[OpenSentence] = []
        self.carried = torch.zeros(LAYERS, UNITS, device=device)
        self._parts: deque[Word | Sentence] = deque()
        self._finished = False
        self._rows: list[Tensor] = []  # of the words that the analyzer has read and no verdict covers

    def add(self, parts: Sequence[Word | Sentence]) -> None:
        if not self.refusal:
            self._parts += parts

    def finish(self) -> None:
        self._finished = True

    def demand(self) -> Demand:
        if not self.admitted:
            return Demand(0, 0)
        while self._parts and len(self.sentences) < _SENTENCES_AHEAD:
            self._take(self._parts.popleft())
        # Words of a sentence that will never close are not worth reading.
        return Demand(0, 0) if self.exhausted else Demand(*self.readers.feed.track.demand())

    def close(self) -> None:
        if self.admitted and not self.closed:
            self.readers.feed.track.close()
        self.closed = True
        for sentence in self.sentences:
            sentence.abandoned = True

    @property
    def exhausted(self) -> bool:
        """No sentence is left to judge, and none will come."""
        return (self._finished or bool(self.refusal)) and not self._parts and not self.sentences

    @property
    def has_work(self) -> bool:
        return self.exhausted or bool(self._parts or self.sentences)

    def closing_reason(self) -> Reason | None:
        if not self.refusal and self.admitted and self.readers.language.rejects_answer():
            return Reason.UNSUPPORTED_LANGUAGE
        return self.refusal

    def refuse(self, reason: Reason) -> None:
        """Ends the stream after the sentences already taken in."""
        self.refusal = reason
        self._parts.clear()

    def store(self, rows: Tensor) -> None:
        self._rows.append(rows)

    def take_ready(self) -> tuple[list[OpenSentence], Tensor | None]:
        """The leading sentences that every detector has answered for, and their words' rows."""
        ready, available, words = [], sum(map(len, self._rows)), 0
        while self.sentences:
            head = self.sentences[0]
            if head.failed:
                self.refuse(Reason.DETECTOR_DOWN)
                for sentence in self.sentences:
                    sentence.abandoned = True
                self.sentences.clear()
            elif len(head.replies) == len(head.queries) and words + len(head.sentence.words) <= available:
                words += len(head.sentence.words)
                ready.append(self.sentences.popleft())
            else:
                break
        if not words:
            return ready, None
        rows = torch.cat(self._rows)
        self._rows = [rows[words:].clone()]
        return ready, rows[:words]

    def _take(self, part: Word | Sentence) -> None:
        readers = self.readers
        if isinstance(part, Word):
            readers.feed.add_word(part)
            self.unread_words.append(part)
        elif not part.words:
            self.sentences.append(OpenSentence(self.stream, part))
        elif readers.language.rejects(part.text):
            self.refuse(Reason.UNSUPPORTED_LANGUAGE)
        else:
            claim = readers.claims.read(part)
            readers.feed.close_sentence(part, claim.retrieved)
            asked = queries(self.index, claim, readers.with_observer)
            self.sentences.append(OpenSentence(self.stream, part, claim, asked))
            if asked:
                self.unasked.append(self.sentences[-1])
