"""Keeps a client's streams on few partitions, so that it need read only those partitions' verdicts."""

import random
from collections import Counter, OrderedDict
from threading import Lock
from time import monotonic

_STREAMS_IN_A_PARTITION = 4  # before another is taken into use
_IDLE_SECONDS = 10.0  # that a partition is still read for, after its last stream
_STAY_SECONDS = 60.0  # then a client moves on, so that busy ones do not stay together by chance
_REMEMBERED_STREAMS = 1024


class Partitions:
    """The service chooses the verdict partition for each input partition. That is learnt by listening."""

    def __init__(self, count: int) -> None:
        self.count = count  # of the answers topic
        self._lock = Lock()
        self._placed: dict[str, int] = {}
        self._ended: OrderedDict[str, int] = OrderedDict()
        self._unheard: set[str] = set()
        self._open: Counter[int] = Counter()
        self._taken_at: dict[int, float] = {}  # of those that take new streams
        self._used_at: dict[int, float] = {}
        self._answered_on: dict[int, int] = {}

    def place(self, stream: str, continues: str | None = None) -> int:
        """A continuation goes where its sources have been read, and an id used again where it is known."""
        with self._lock:
            partition = self.of(stream)
            if partition is None:
                partition = self.of(continues or "")
            if partition is None:
                partition = self._with_room()
            if stream not in self._placed:
                self._placed[stream] = partition
                self._open[partition] += 1
                self._unheard.add(stream)
            self._used_at[partition] = monotonic()
            return partition

    def of(self, stream: str) -> int | None:
        partition = self._placed.get(stream)
        return self._ended.get(stream) if partition is None else partition

    def hear(self, stream: str, verdict_partition: int) -> None:
        with self._lock:
            self._unheard.discard(stream)
            if stream in self._placed:
                self._answered_on[self._placed[stream]] = verdict_partition

    def release(self, stream: str) -> None:
        with self._lock:
            if (partition := self._placed.get(stream)) is None:
                return
            self._ended[stream] = partition  # first, so that `of` needs no lock
            del self._placed[stream]
            self._open[partition] -= 1
            self._used_at[partition] = monotonic()
            if len(self._ended) > _REMEMBERED_STREAMS:
                self._ended.popitem(last=False)
            if stream in self._unheard:  # the service may have changed its choice
                self._unheard.remove(stream)
                self._answered_on.pop(partition, None)

    def to_read(self) -> set[int] | None:
        """The verdict partitions. None is all of them, while an open stream's is not known."""
        with self._lock:
            if any(self._open[own] and own not in self._answered_on for own in self._used_at):
                return None
            since = monotonic() - _IDLE_SECONDS
            used = (own for own, at in self._used_at.items() if self._open[own] or at > since)
            return {self._answered_on[own] for own in used if own in self._answered_on}

    def _with_room(self) -> int:
        now = monotonic()
        self._taken_at = {
            own: at for own, at in self._taken_at.items() if now - at < _STAY_SECONDS and own < self.count
        }
        with_room = [own for own in self._taken_at if self._open[own] < _STREAMS_IN_A_PARTITION]
        if with_room:
            return with_room[0]
        fewest = min(self._open[own] for own in range(self.count))
        partition = random.choice([own for own in range(self.count) if self._open[own] == fewest])
        self._taken_at[partition] = now
        return partition
