"""Lets a stream in only when its sources are indexed and the cache can hold all that it may need."""

from groundwire.detectors.analyzer.analyzer import Analyzer
from groundwire.detectors.bundle import Manifest
from groundwire.detectors.reading import Readers, StreamReading
from groundwire.streaming.events import Reason

_INDEX_CHARS_IN_A_STEP = 16_000


class Admission:
    def __init__(self, analyzer: Analyzer, manifest: Manifest) -> None:
        self._analyzer, self._manifest = analyzer, manifest
        self._capacity = analyzer.model.pool.capacity - analyzer.prompts.spare_tokens
        self._indexing: list[StreamReading] = []
        self._waiting: list[StreamReading] = []
        self._promised: dict[StreamReading, int] = {}

    @property
    def cache_use(self) -> float:
        return sum(self._promised.values()) / self._capacity

    @property
    def has_work(self) -> bool:
        first = next((reading for reading in self._waiting if not reading.closed), None)
        return bool(self._indexing) or (first is not None and self._fits(first))

    def enqueue(self, reading: StreamReading) -> None:
        self._indexing.append(reading)

    def advance(self) -> None:
        self._index()
        self._promised = {reading: slots for reading, slots in self._promised.items() if not reading.closed}
        self._waiting = [reading for reading in self._waiting if not reading.closed]
        # In order of arrival, or small streams would keep a large one out for ever.
        while self._waiting and self._fits(self._waiting[0]):
            reading = self._waiting.pop(0)
            self._promised[reading] = reading.readers.feed.most_slots
            reading.admitted = True

    def _fits(self, reading: StreamReading) -> bool:
        promised = sum(slots for other, slots in self._promised.items() if not other.closed)
        return promised + reading.readers.feed.most_slots <= self._capacity

    def _index(self) -> None:
        """Takes turns, so that a short source does not wait for the whole of a long one."""
        room = _INDEX_CHARS_IN_A_STEP
        while self._indexing and room > 0:
            reading = self._indexing.pop(0)
            if reading.closed:
                continue
            share = min(sum(len(source.text) for source in reading.sources), _INDEX_CHARS_IN_A_STEP // 2)
            room -= share
            if not reading.index.build(2 * share):
                self._indexing.append(reading)
                continue
            reading.readers = Readers(reading, self._analyzer, self._manifest)
            if not reading.index.passages:
                reading.refuse(Reason.NO_SOURCES)
            elif reading.readers.language.sources_are_foreign:
                reading.refuse(Reason.UNSUPPORTED_LANGUAGE)
            elif reading.readers.feed.most_slots > self._capacity:
                reading.refuse(Reason.SOURCES_TOO_LARGE)
            else:
                self._waiting.append(reading)
