"""What the engine asks of a detector, and what comes back. Offsets here are code points."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from groundwire.streaming.events import Citation, Reason, Span
from groundwire.streaming.scheduler import Demand
from groundwire.streaming.segmenter import Sentence, Word


class SourceText(NamedTuple):
    id: str
    text: str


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


class Closed(NamedTuple):
    """Nothing more will be judged. Without a reason, every sentence was."""

    reason: Reason | None = None


Finding = Suspicion | Judgement | Closed


class Reading(Protocol):
    """One stream inside a detector."""

    @property
    def admitted(self) -> bool:
        """False while it waits for cache memory, or its sources are being indexed."""

    def add(self, parts: Sequence[Word | Sentence]) -> None: ...

    def finish(self) -> None:
        """No more text comes. `Closed` follows the judgements of the sentences already added."""

    def demand(self) -> Demand: ...

    def close(self) -> None:
        """Frees everything, at any point."""


class Detector(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def step_tokens(self) -> int:
        """Enough to keep its device busy, and few enough to keep a step short."""

    @property
    def cache_use(self) -> float:
        """The share of the cache that is promised to open streams."""

    def open(
        self, stream: str, question: str, sources: Sequence[SourceText], threshold: float | None
    ) -> Reading: ...

    def run(self, grants: Sequence[tuple[Reading, int]]) -> list[tuple[str, Finding]]:
        """Reads about the granted tokens, and returns what is newly known, by stream id and in order."""

    @property
    def has_work(self) -> bool:
        """Whether `run` has something to do besides reading tokens, now or when a remote detector replies."""

    def wait(self, seconds: float) -> None:
        """Returns early when `run` can go on."""

    def reset(self) -> None:
        """Forgets every reading and cache, which an exception may have left half written."""
