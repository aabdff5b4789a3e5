"""Sends closed sentences to the sentence detectors in batches, and files the replies."""

import logging
from collections import deque
from collections.abc import Iterable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait

from groundwire.detectors.reading import OpenSentence
from groundwire.detectors.sentence_detector import Dispatcher, Origin, Reply, Role

_log = logging.getLogger(__name__)
_BATCHES_IN_FLIGHT = 8  # for each detector


class Inquiries:
    def __init__(self, dispatchers: Mapping[Role, Dispatcher], batch: int) -> None:
        self._dispatchers, self._batch = dispatchers, batch
        self._queue: deque[OpenSentence] = deque()
        self._flying: dict[Future[list[Reply]], tuple[Role, list[OpenSentence]]] = {}

    def add(self, sentences: Iterable[OpenSentence]) -> None:
        self._queue += sentences

    def send(self) -> None:
        if not self._can_send:
            return
        batch: list[OpenSentence] = []
        while self._queue and len(batch) < self._batch:
            sentence = self._queue.popleft()
            if not sentence.abandoned:
                batch.append(sentence)
        for role in self._dispatchers:
            if asking := [sentence for sentence in batch if role in sentence.queries]:
                self._ask(role, asking)

    def _ask(self, role: Role, asking: list[OpenSentence]) -> None:
        origins = [Origin(s.stream, s.sentence.end) for s in asking]
        future = self._dispatchers[role].submit([s.queries[role] for s in asking], origins)
        self._flying[future] = role, asking

    def collect(self) -> None:
        for future in [future for future in self._flying if future.done()]:
            role, sentences = self._flying.pop(future)
            streams = dict.fromkeys(sentence.stream for sentence in sentences)
            if future.exception() and len(streams) > 1:
                for stream in streams:  # apart, as the fault may lie with one of them
                    self._ask(role, [sentence for sentence in sentences if sentence.stream == stream])
            elif error := future.exception():
                # Only its type: a message could quote the text.
                _log.warning("the %s detector failed with %s", role, type(error).__name__)
                for sentence in sentences:
                    sentence.failed = True
            else:
                for sentence, reply in zip(sentences, future.result(), strict=True):
                    sentence.replies[role] = reply

    def wait(self, seconds: float) -> None:
        if self._flying and not self._can_send:
            wait(self._flying, seconds, FIRST_COMPLETED)

    @property
    def _can_send(self) -> bool:
        return bool(self._queue) and len(self._flying) < _BATCHES_IN_FLIGHT * len(self._dispatchers)
