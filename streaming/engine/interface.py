"""What the engine asks of a detector."""

from collections.abc import Sequence
from typing import Protocol

from groundwire.streaming.conversation import Conversation
from groundwire.streaming.engine.scheduler import Demand
from groundwire.streaming.findings import Findings
from groundwire.streaming.segmenter import Sentence, Word


class Answer(Protocol):
    """One stream inside a detector."""

    @property
    def admitted(self) -> bool:
        """False while it waits for cache memory, or its sources are being indexed."""

    @property
    def demand(self) -> Demand:
        """The tokens that `Detector.prepare` has made ready to read."""

    def add(self, parts: Sequence[Word | Sentence]) -> None: ...

    def finish(self) -> None:
        """No more text comes. `Closed` follows the judgements of the sentences already added."""

    def close(self) -> None:
        """Frees everything, at any point."""


Grants = Sequence[tuple[Answer, int]]  # how many tokens each may read in a step


class Detector(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def step_tokens(self) -> int:
        """Enough to keep its device busy, and few enough to keep a step short."""

    @property
    def cache_use(self) -> float:
        """The share of the cache that is promised to open streams."""

    @property
    def has_work(self) -> bool:
        """Whether a step has more to do than read tokens, now or when a remote detector replies."""

    def open(self, stream: str, conversation: Conversation, threshold: float | None) -> Answer: ...

    def prepare(self) -> None:
        """All that comes before a step's plan: indexes sources, admits answers and takes their text in."""

    def run(self, grants: Grants) -> Findings:
        """Reads about the granted tokens, and returns what is newly known."""

    def wait(self, seconds: float) -> None:
        """Returns early when a step can go on."""

    def reset(self) -> None:
        """Forgets every answer and cache, which an exception may have left half written."""
