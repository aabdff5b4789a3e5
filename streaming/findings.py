"""What a detector finds in a stream. Offsets here are code points."""

from collections.abc import Sequence
from typing import NamedTuple

from groundwire.streaming.events import Citation, Decider, Reason, Span
from groundwire.streaming.segmenter import Sentence, Word


class Suspicion(NamedTuple):
    """A word of the open sentence that looks wrong so far."""

    word: Word
    score: float


class Judgement(NamedTuple):
    sentence: Sentence
    score: float
    spans: list[Span]
    citations: list[Citation]
    word_scores: Sequence[float]
    threshold: float | None = None  # what the word scores were held against
    decided_by: Decider = "detectors"


class Closed(NamedTuple):
    """Nothing more will be judged. Without a reason, every sentence was."""

    reason: Reason | None = None


Finding = Suspicion | Judgement | Closed
Findings = list[tuple[str, Finding]]  # by stream id, in order
