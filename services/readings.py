"""The open streams' places in the detector, and the way back from an exception inside it."""

import logging
import traceback
from collections import deque

from groundwire.streaming.events import Reason
from groundwire.streaming.scheduler import plan
from groundwire.streaming.scoring import Closed, Detector, Finding, Reading
from groundwire.streaming.stream import Stream

_log = logging.getLogger(__name__)


def log_fault(error: Exception) -> None:
    """Its type and place. Its message could quote a user's text."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    _log.error("%s while scoring\n%s", type(error).__name__, frames)


class Readings:
    """An exception in a packed pass names no stream, and may leave shared caches half written.

    So the detector is reset, and each stream is read again alone. Only one that fails alone is ended.
    """

    def __init__(self, detector: Detector, step_tokens: int) -> None:
        self._detector, self._step_tokens = detector, step_tokens
        self._readings: dict[Stream, Reading] = {}
        self._changed: dict[Stream, None] = {}  # with input that their reading has not seen
        self._suspects: deque[Stream] = deque()  # the first is being read alone
        self.has_tokens = False  # as the last run left it: asking a reading does work, which may raise

    @property
    def busy(self) -> bool:
        return bool(self._changed or self._suspects) or self._can_run

    @property
    def _can_run(self) -> bool:
        return self._detector.has_work or self.has_tokens

    def admitted(self, stream: Stream) -> bool:
        return stream in self._readings and self._readings[stream].admitted

    def touch(self, stream: Stream) -> None:
        self._changed[stream] = None

    def close(self, stream: Stream) -> None:
        self._changed.pop(stream, None)
        if stream in self._suspects:
            self._suspects.remove(stream)
        if reading := self._readings.pop(stream, None):
            reading.close()

    def run(self) -> list[tuple[str, Finding]]:
        try:
            findings = self._detector.run(self._plan())
            self.has_tokens = any(any(reading.demand()) for reading in self._readings.values())
        except Exception as error:
            log_fault(error)
            return self._recover()
        return findings

    def _plan(self) -> list[tuple[Reading, int]]:
        if self._suspects and self._suspects[0] in self._readings and not self._can_run:
            cleared = self._suspects[0]
            self.close(cleared)
            self._read_again(cleared)
        for stream in [self._suspects[0]] if self._suspects else list(self._changed):
            if stream not in self._readings:
                self._open(stream)
                self._feed(stream)
            elif not self._suspects:
                self._feed(stream)
        demands = {reading: reading.demand() for reading in self._readings.values()}
        return plan(demands, self._step_tokens, self._step_tokens // 4)

    def _open(self, stream: Stream) -> None:
        start = stream.start
        try:
            reading = self._detector.open(start.stream, stream.question, stream.sources, start.threshold)
        except Exception:
            self._suspects = self._suspects or deque([stream])
            raise
        self._readings[stream] = reading

    def _feed(self, stream: Stream) -> None:
        del self._changed[stream]
        self._readings[stream].add(stream.take_text())
        if not stream.accepting:
            self._readings[stream].finish()

    def _recover(self) -> list[tuple[str, Finding]]:
        involved = list(dict.fromkeys([*self._readings, *list(self._suspects)[:1]]))
        self._detector.reset()
        self._readings.clear()
        self.has_tokens = False
        if len(involved) == 1:
            return [(involved[0].start.stream, Closed(Reason.INTERNAL_ERROR))]
        self._suspects = deque(involved)
        for stream in involved:
            self._read_again(stream)
        return []

    def _read_again(self, stream: Stream) -> None:
        stream.rewind()
        self.touch(stream)
