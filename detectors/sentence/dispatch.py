"""Sends closed sentences to the sentence detectors in batches, and files the replies."""

import logging
from collections import OrderedDict, deque
from collections.abc import Iterable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from groundwire.detectors.sentence.interface import Dispatcher, Origin, Query, Reply, Role, ScoringFault
from groundwire.detectors.text.claims import Claim
from groundwire.streaming.events import Reason
from groundwire.streaming.segmenter import Sentence

_log = logging.getLogger(__name__)
_BATCHES_IN_FLIGHT = 8
_LIVE_IN_A_ROW = 8  # batches, after which a backlog gets one


class Urgency(IntEnum):
    LIVE = 0
    BACKLOG = 1  # deep in a long answer that came all at once
    SPARE = 2  # nothing waits for it


@dataclass
class OpenSentence:
    """Closed in the text, and not yet judged. Trailing white space has no claim."""

    stream: str
    sentence: Sentence
    claim: Claim | None = None
    queries: dict[Role, Query] = field(default_factory=dict)
    urgency: Urgency = Urgency.LIVE
    replies: dict[Role, Reply] = field(default_factory=dict)
    failure: Reason | None = None
    abandoned: bool = False


class _Turns:
    """A queue in which streams take turns."""

    def __init__(self) -> None:
        self._streams: OrderedDict[str, deque[OpenSentence]] = OrderedDict()

    def __bool__(self) -> bool:
        return bool(self._streams)

    def add(self, sentence: OpenSentence) -> None:
        self._streams.setdefault(sentence.stream, deque()).append(sentence)

    def take(self, count: int) -> list[OpenSentence]:
        taken: list[OpenSentence] = []
        while self._streams and len(taken) < count:
            stream, own = self._streams.popitem(last=False)
            if not (sentence := own.popleft()).abandoned:
                taken.append(sentence)
            if own:
                self._streams[stream] = own
        return taken


class _Line:
    """The sentences that wait for one detector, and those that it has.

    A detector serves its calls in order. So a backlog gets few at a time, or a live sentence would wait
    behind them all.
    """

    def __init__(self, role: Role, dispatcher: Dispatcher) -> None:
        self._role, self._dispatcher = role, dispatcher
        self.queues = {urgency: _Turns() for urgency in Urgency}
        self.flying: dict[Future[list[Reply]], list[OpenSentence]] = {}
        self._live_in_a_row = 0

    @property
    def next_queue(self) -> Urgency | None:
        if len(self.flying) >= _BATCHES_IN_FLIGHT:
            return None
        has_room = all(batch[0].urgency != Urgency.BACKLOG for batch in self.flying.values())
        backlog = has_room and self.queues[Urgency.BACKLOG]
        if self.queues[Urgency.LIVE] and not (backlog and self._live_in_a_row >= _LIVE_IN_A_ROW):
            return Urgency.LIVE
        if backlog:
            return Urgency.BACKLOG
        return Urgency.SPARE if self.queues[Urgency.SPARE] and not self.flying else None

    def send(self) -> None:
        if (urgency := self.next_queue) is not None:
            self._live_in_a_row = self._live_in_a_row + 1 if urgency == Urgency.LIVE else 0
            if batch := self.queues[urgency].take(self._dispatcher.batch_size):
                self._ask(batch)

    def collect(self) -> None:
        for future in [future for future in self.flying if future.done()]:
            sentences = self.flying.pop(future)
            streams = dict.fromkeys(sentence.stream for sentence in sentences)
            if future.exception() and len(streams) > 1:
                for stream in streams:  # apart, as the fault may lie with one of them
                    self._ask([sentence for sentence in sentences if sentence.stream == stream])
            elif error := future.exception():
                # Only its type: a message could quote the text.
                _log.warning("the %s detector failed with %s", self._role, type(error).__name__)
                for sentence in sentences:
                    is_own = isinstance(error, ScoringFault)
                    sentence.failure = Reason.INTERNAL_ERROR if is_own else Reason.DETECTOR_DOWN
            else:
                for sentence, reply in zip(sentences, future.result(), strict=True):
                    sentence.replies[self._role] = reply

    def _ask(self, sentences: list[OpenSentence]) -> None:
        origins = [Origin(s.stream, s.sentence.end) for s in sentences]
        self.flying[self._dispatcher.submit([s.queries[self._role] for s in sentences], origins)] = sentences


class Dispatch:
    """Each detector has its own queue, batch size and limit, so that a slow one holds up no other."""

    def __init__(self, dispatchers: Mapping[Role, Dispatcher]) -> None:
        self._lines = {role: _Line(role, dispatcher) for role, dispatcher in dispatchers.items()}

    @property
    def reads_ahead(self) -> bool:
        return any(line.queues[Urgency.SPARE] for line in self._lines.values())

    def add(self, sentences: Iterable[OpenSentence]) -> None:
        for sentence in sentences:
            for role in sentence.queries:
                self._lines[role].queues[sentence.urgency].add(sentence)

    def send(self) -> None:
        """One batch to each detector: one in this process scores it at once, and the step should be short."""
        for line in self._lines.values():
            line.send()

    def collect(self) -> None:
        for line in self._lines.values():
            line.collect()

    def wait(self, seconds: float, others: Iterable[Future[Any]] = ()) -> None:
        """Until a detector replies, or one of the `others` is done."""
        flying = [*others, *(future for line in self._lines.values() for future in line.flying)]
        if flying and all(line.next_queue is None for line in self._lines.values()):
            wait(flying, seconds, FIRST_COMPLETED)
