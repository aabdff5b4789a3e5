"""What the stateless detectors share: a batch of closed sentences in, arrays out."""

from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any, Literal, NamedTuple, Protocol

from numpy.typing import NDArray

from groundwire.detectors.text.ranges import Range
from groundwire.streaming.faults import log_fault

Role = Literal["entailment", "aligner", "observer"]
Reply = dict[str, NDArray[Any]]


class Query(NamedTuple):
    context: str  # the premise; for the observer, the answer so far
    text: str
    words: tuple[Range, ...]  # the ranges of `text` that get a row in the reply
    # The rest is for the verifier. A query with no words asks it only to read the windows ahead.
    marks: tuple[int, ...] = ()  # each word's provenance
    lead_in: str = ""
    windows: tuple[tuple[str, ...], ...] = ()  # of the evidence: each a header and its passages
    said: tuple[str, ...] = ()  # windows of the turns before the answer
    pair: tuple[str, ...] = ()  # its best passages and its bare text, for rereading

    @property
    def chars(self) -> int:
        windows = sum(len(line) for lines in (*self.windows, self.said) for line in lines)
        return len(self.context) + len(self.text) + windows


class Origin(NamedTuple):
    """Which sentence a query is about, for tracing."""

    stream: str
    end: int  # the sentence's, in the answer
    traceparent: str = ""


class SentenceDetector(Protocol):
    """A reply depends on its query alone, never on the batch."""

    @property
    def batch_size(self) -> int:
        """How many queries are worth giving it at once."""

    def score(self, queries: Sequence[Query]) -> list[Reply]: ...


class Dispatcher(Protocol):
    """Reaches a sentence detector, here or remote. A failed future ends its streams `unverified`."""

    @property
    def batch_size(self) -> int:
        """The detector's own, which depends on where it runs."""

    def submit(self, queries: Sequence[Query], origins: Sequence[Origin]) -> Future[list[Reply]]: ...


class ScoringFault(RuntimeError):
    """A detector in this process raised on these sentences."""


class LocalDispatcher:
    def __init__(self, detector: SentenceDetector) -> None:
        self._detector, self.batch_size = detector, detector.batch_size

    def submit(self, queries: Sequence[Query], origins: Sequence[Origin]) -> Future[list[Reply]]:
        future: Future[list[Reply]] = Future()
        try:
            future.set_result(self._detector.score(queries))
        except Exception as error:
            log_fault(error)
            future.set_exception(ScoringFault())
        return future
