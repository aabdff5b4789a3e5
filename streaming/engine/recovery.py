"""The open streams' answers in the detector, and the way back from an exception inside it."""

from collections import deque

from groundwire.streaming.engine.interface import Answer, Detector
from groundwire.streaming.engine.scheduler import Demand
from groundwire.streaming.events import Reason
from groundwire.streaming.faults import log_fault
from groundwire.streaming.findings import Closed, Findings
from groundwire.streaming.stream import Stream


class RecoverableAnswers:
    """An exception in a packed pass names no stream, and may leave shared caches half written.

    So the detector is reset, and each stream is read again alone. Only one that fails then is ended.
    """

    def __init__(self, detector: Detector, threshold: float | None) -> None:
        self._detector, self._threshold = detector, threshold
        self._answers: dict[Stream, Answer] = {}
        self._changed: dict[Stream, None] = {}  # with input that their answer has not seen
        self._suspects: deque[Stream] = deque()  # the first is being read alone

    @property
    def busy(self) -> bool:
        return bool(self._changed or self._suspects) or self._can_run

    @property
    def has_tokens(self) -> bool:
        return any(any(answer.demand) for answer in self._answers.values())

    @property
    def demands(self) -> dict[Answer, Demand]:
        return {answer: answer.demand for answer in self._answers.values()}

    @property
    def _can_run(self) -> bool:
        return self._detector.has_work or self.has_tokens

    def admitted(self, stream: Stream) -> bool:
        return stream in self._answers and self._answers[stream].admitted

    def touch(self, stream: Stream) -> None:
        self._changed[stream] = None

    def close(self, stream: Stream) -> None:
        self._changed.pop(stream, None)
        if stream in self._suspects:
            self._suspects.remove(stream)
        if answer := self._answers.pop(stream, None):
            answer.close()

    def feed(self) -> list[Stream]:
        """Hands the detector the text that has come since the last step. Returns the streams that raised."""
        if self._suspects and self._suspects[0] in self._answers and not self._can_run:
            cleared = self._suspects[0]
            self.close(cleared)
            self._read_again(cleared)
        faulty = []
        for stream in [self._suspects[0]] if self._suspects else list(self._changed):
            try:
                if stream not in self._answers or not self._suspects:
                    self._feed(stream)
            except Exception as error:  # nothing that streams share has been touched
                log_fault(error)
                faulty.append(stream)
        return faulty

    def recover(self) -> Findings:
        involved = list(dict.fromkeys([*self._answers, *list(self._suspects)[:1]]))
        self._detector.reset()
        self._answers.clear()
        if len(involved) == 1 and self._suspects:
            return [(involved[0].start.stream, Closed(Reason.INTERNAL_ERROR))]
        self._suspects = deque(involved)
        for stream in involved:
            self._read_again(stream)
        return []

    def _feed(self, stream: Stream) -> None:
        if stream not in self._answers:
            name, threshold = stream.start.stream, stream.start.threshold or self._threshold
            self._answers[stream] = self._detector.open(name, stream.conversation, threshold)
        del self._changed[stream]
        self._answers[stream].add(stream.take_text())
        if not stream.accepting:
            self._answers[stream].finish()

    def _read_again(self, stream: Stream) -> None:
        stream.rewind()
        self.touch(stream)
