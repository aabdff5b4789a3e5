"""The log in memory, for simulations and for measuring a worker without a broker."""

from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import Future

from groundwire.streaming.events import Rejected
from groundwire.streaming.log.interface import (
    Commit,
    Found,
    Headers,
    LogRecord,
    LogUnavailable,
    Pending,
    PlainRecord,
    Polled,
)


class MemoryBroker:
    """Whoever drives it decides which member owns which partition."""

    def __init__(self, partitions: int, clock: Callable[[], float]) -> None:
        self.answers: list[list[LogRecord]] = [[] for _ in range(partitions)]
        self.verdicts: list[list[LogRecord]] = [[] for _ in range(partitions)]
        self.rejected: list[Rejected] = []
        self.commits: dict[int, Commit] = {}
        self._clock = clock

    def append(
        self, records: list[LogRecord], key: bytes | None, value: bytes | None, headers: Headers = ()
    ) -> None:
        records.append(PlainRecord(len(records), int(self._clock() * 1000), key, value, headers))


class MemoryLog:
    """What it publishes reaches the broker only on `deliver` or `flush`, so a crash can lose it."""

    def __init__(self, broker: MemoryBroker, poll_records: int = 4_000) -> None:
        self._broker, self._poll_records = broker, poll_records
        self._positions: dict[int, int] = {}
        self._lost: set[int] = set()
        self.in_flight: deque[Callable[[], None]] = deque()

    def assign(self, partition: int) -> None:
        self._positions[partition] = self._broker.commits.get(partition, Commit(0, "")).offset

    def revoke(self, partition: int) -> None:
        """It learns of this at its next poll. Until then its commits fail."""
        del self._positions[partition]
        self._lost.add(partition)

    def deliver(self, count: int) -> None:
        for _ in range(min(count, len(self.in_flight))):
            self.in_flight.popleft()()

    def poll(self, seconds: float, paused: Collection[int]) -> Polled:
        records = {}
        for partition in self._positions.keys() - paused:
            start = self._positions[partition]
            records[partition] = self._broker.answers[partition][start : start + self._poll_records]
            self._positions[partition] += len(records[partition])
        lost, self._lost = self._lost, set()
        return Polled(lost, set(self._positions), records)

    def committed(self, partition: int) -> Commit | None:
        return self._broker.commits.get(partition)

    def ends(self, partitions: Collection[int]) -> dict[int, int]:
        return {partition: len(self._broker.answers[partition]) for partition in partitions}

    def position(self, partition: int) -> int:
        return self._positions[partition]

    def verdict_partitions(self) -> int:
        return len(self._broker.verdicts)

    def verdict_ends(self, verdict_partitions: Collection[int]) -> dict[int, int]:
        return {partition: len(self._broker.verdicts[partition]) for partition in verdict_partitions}

    def in_background(self, ask: Callable[[], Found]) -> Future[Found]:
        future: Future[Found] = Future()
        future.set_result(ask())
        return future

    def read_verdicts(self, verdict_partition: int, start: int, end: int) -> Iterator[LogRecord]:
        return iter(self._broker.verdicts[verdict_partition][start:end])

    def publish(self, verdict_partition: int, key: bytes, value: bytes, headers: Headers) -> None:
        records = self._broker.verdicts[verdict_partition]
        self.in_flight.append(lambda: self._broker.append(records, key, value, headers))

    def reject(self, partition: int, offset: int, cause: str, detail: str) -> None:
        rejected = Rejected("answers", partition, offset, cause, detail)
        self.in_flight.append(lambda: self._broker.rejected.append(rejected))

    def flush(self) -> Pending:
        self.deliver(len(self.in_flight))
        return lambda: True

    def commit(self, commits: Mapping[int, Commit]) -> Pending:
        if self._lost:
            raise LogUnavailable("the group has moved on")
        self._broker.commits.update(commits)
        return lambda: True
