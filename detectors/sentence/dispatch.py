"""Sends closed sentences to the sentence detectors in batches, and files the replies."""

import logging
from collections import deque
from collections.abc import Iterable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field

from groundwire.detectors.sentence.interface import Dispatcher, Origin, Query, Reply, Role
from groundwire.detectors.text.claims import Claim
from groundwire.streaming.segmenter import Sentence

_log = logging.getLogger(__name__)
_BATCHES_IN_FLIGHT = 8


@dataclass
class OpenSentence:
    """Closed in the text, and not yet judged. Trailing white space has no claim."""

    stream: str
    sentence: Sentence
    claim: Claim | None = None
    queries: dict[Role, Query] = field(default_factory=dict)
    replies: dict[Role, Reply] = field(default_factory=dict)
    is_urgent: bool = True  # if not, it goes only when the detector has nothing else
    failed: bool = False
    abandoned: bool = False


class _Line:
    """The sentences that wait for one detector, and those that it has."""

    def __init__(self, role: Role, dispatcher: Dispatcher) -> None:
        self._role, self._dispatcher = role, dispatcher
        self.queue: deque[OpenSentence] = deque()
        self.spare: deque[OpenSentence] = deque()
        self.flying: dict[Future[list[Reply]], list[OpenSentence]] = {}

    @property
    def can_send(self) -> bool:
        return bool(self.queue) and len(self.flying) < _BATCHES_IN_FLIGHT

    def send(self) -> None:
        batch: list[OpenSentence] = []
        queue = self.queue if self.queue or self.flying else self.spare
        while queue and len(self.flying) < _BATCHES_IN_FLIGHT and len(batch) < self._dispatcher.batch_size:
            sentence = queue.popleft()
            if not sentence.abandoned:
                batch.append(sentence)
        if batch:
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
                    sentence.failed = True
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
        return any(line.spare for line in self._lines.values())

    def add(self, sentences: Iterable[OpenSentence]) -> None:
        for sentence in sentences:
            for role in sentence.queries:
                line = self._lines[role]
                (line.queue if sentence.is_urgent else line.spare).append(sentence)

    def send(self) -> None:
        """One batch to each detector: one in this process scores it at once, and the step should be short."""
        for line in self._lines.values():
            line.send()

    def collect(self) -> None:
        for line in self._lines.values():
            line.collect()

    def wait(self, seconds: float) -> None:
        flying = [future for line in self._lines.values() for future in line.flying]
        if flying and not any(line.can_send for line in self._lines.values()):
            wait(flying, seconds, FIRST_COMPLETED)
