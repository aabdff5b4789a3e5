"""The log on Kafka, for one member of the Analyzers' group. One thread owns it."""

import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from threading import Lock
from typing import Any

from kafka import ConsumerRebalanceListener, KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.errors import (
    CommitFailedError,
    CorruptRecordError,
    InvalidSessionTimeoutError,
    KafkaConfigurationError,
    KafkaTimeoutError,
    RebalanceInProgressError,
    RetriableError,
)
from kafka.structs import MemberState

from groundwire.streaming.events import Rejected, encode
from groundwire.streaming.log.bounds import find_offsets
from groundwire.streaming.log.connection import Connection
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

_POLL_RECORDS = 4_000
_REQUEST_MS = 2_000
_JOIN_POLL_MS, _JOIN_POLLS = 500, 10
_STALE_FETCH_SECONDS, _FRESH_FETCH_MS = 0.1, 5
_WEEK_MS = 7 * 86_400_000


@contextmanager
def _reaching_broker() -> Iterator[None]:
    try:
        yield
    except (RetriableError, CommitFailedError, RebalanceInProgressError) as error:
        raise LogUnavailable(type(error).__name__) from None


def _in_time(pending: Pending) -> Pending:
    deadline = time.monotonic() + _REQUEST_MS / 1000

    def done() -> bool:
        if not (is_done := pending()) and time.monotonic() > deadline:
            raise LogUnavailable("the broker does not answer")
        return is_done

    return done


class _Revocations(ConsumerRebalanceListener):  # type: ignore[misc]
    """Runs on the consumer's I/O thread."""

    def __init__(self, producer: KafkaProducer) -> None:
        self.lost: deque[int] = deque()
        self.assignor = CooperativeStickyAssignor()
        self._producer = producer

    def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        pass

    def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        self.lost.extend(place.partition for place in revoked)
        with suppress(KafkaTimeoutError):
            self._producer.flush(1)  # the next owner must find all that this one has published

    def on_partitions_lost(self, lost: Collection[TopicPartition]) -> None:
        self.assignor.member_assignment = None  # or it would go on claiming them
        self.on_partitions_revoked(lost)


class KafkaLog:
    def __init__(self, connection: Connection, group: str, session_seconds: float) -> None:
        self._connection = connection
        options = connection.client_options() | {
            "client_id": "groundwire-analyzer",
            "allow_auto_create_topics": False,
            "metrics_enabled": False,
        }
        reading = options | {
            "enable_auto_commit": False,
            "auto_offset_reset": "earliest",
            "isolation_level": "read_committed",
            "max_poll_records": _POLL_RECORDS,
        }
        with ExitStack() as clients:
            # A verdict that timed out while later ones got through would leave a gap.
            self._producer = KafkaProducer(**options, enable_idempotence=True, delivery_timeout_ms=_WEEK_MS)
            clients.callback(self._close_producer)
            # Its own connections, on which no request queues behind a fetch that waits for answers.
            self._reader = KafkaConsumer(**reading, fetch_max_wait_ms=10)
            clients.callback(self._reader.close)
            self._reading = Lock()
            self._background = clients.enter_context(ThreadPoolExecutor(1, "groundwire-ends"))
            self._revocations = _Revocations(self._producer)
            self._consumer = KafkaConsumer(
                **reading | {"metadata_max_age_ms": 30_000},  # to see new partitions
                group_id=group,
                partition_assignment_strategy=[self._revocations.assignor],
                session_timeout_ms=int(session_seconds * 1000),
                heartbeat_interval_ms=int(min(session_seconds / 6, 0.5) * 1000),
                max_poll_interval_ms=60_000,  # also how long a hung member can hold up a rebalance
                fetch_max_wait_ms=200,
            )
            clients.callback(self._consumer.close, autocommit=False, timeout_ms=_REQUEST_MS)
            self._consumer.subscribe([connection.answers_topic], listener=self._revocations)
            # Fetched now, so that no `send` has to wait for them.
            self._producer.partitions_for(connection.rejected_topic)
            self.verdict_partitions()
            self.close = clients.pop_all().close
        self._unacknowledged: deque[Any] = deque()
        self._polled_at = 0.0

    def poll(self, seconds: float, paused: Collection[int]) -> Polled:
        if (wanted := set(self._answers(paused))) != (current := self._consumer.paused()):
            self._consumer.resume(*current - wanted)
            self._consumer.pause(*wanted & self._consumer.assignment())
        lost: set[int] = set()
        records: dict[int, list[LogRecord]] = {}
        stale = time.monotonic() - self._polled_at > _STALE_FETCH_SECONDS
        self._fetch(seconds * 1000, lost, records)
        if stale and records:
            # That fetch returned early in a long step. What came after it should not wait another.
            self._fetch(_FRESH_FETCH_MS, lost, records)
        for _ in range(_JOIN_POLLS):
            if self._consumer.group_metadata().state == MemberState.STABLE:
                break
            # kafka-python throws away a join that ends between two polls, and starts again.
            self._fetch(_JOIN_POLL_MS, lost, records)
        self._polled_at = time.monotonic()
        return Polled(lost, {place.partition for place in self._consumer.assignment()}, records)

    def _fetch(self, wait_ms: float, lost: set[int], records: dict[int, list[LogRecord]]) -> None:
        try:
            fetched = self._consumer.poll(wait_ms)
        except RetriableError:
            fetched = {}
        except InvalidSessionTimeoutError:
            raise KafkaConfigurationError(
                "session_seconds is outside the broker's group.min.session.timeout.ms and its maximum"
            ) from None
        except (UnicodeDecodeError, CorruptRecordError):
            fetched = self._skip_unreadable()
        while self._revocations.lost:
            lost.add(partition := self._revocations.lost.popleft())
            records.pop(partition, None)
        for place, batch in fetched.items():
            records.setdefault(place.partition, []).extend(batch)

    def _skip_unreadable(self) -> dict[TopicPartition, list[LogRecord]]:
        """A header name that is not UTF-8, say. kafka-python would never pass it, nor tell where it is."""
        place = self._consumer._fetcher._next_partition_records.topic_partition
        offset = self._consumer.position(place)
        self._consumer.seek(place, offset + 1)
        return {place: [PlainRecord(offset, 0, None, None)]}

    def committed(self, partition: int) -> Commit | None:
        with _reaching_broker():
            found = self._consumer.committed(*self._answers([partition]), True, _REQUEST_MS)
        return Commit(found.offset, found.metadata or "") if found else None

    def ends(self, partitions: Collection[int]) -> dict[int, int]:
        return self._ends(self._answers(partitions))

    def position(self, partition: int) -> int:
        with _reaching_broker():
            position: int | None = self._consumer.position(*self._answers([partition]), _REQUEST_MS)
        if position is None:
            raise LogUnavailable("no position yet")
        return position

    def verdict_partitions(self) -> int:
        with _reaching_broker():
            return len(self._producer.partitions_for(self._connection.verdicts_topic))

    def verdict_ends(self, verdict_partitions: Collection[int]) -> dict[int, int]:
        return self._ends([TopicPartition(self._connection.verdicts_topic, n) for n in verdict_partitions])

    def in_background(self, ask: Callable[[], Found]) -> Future[Found]:
        return self._background.submit(ask)

    def read_verdicts(self, verdict_partition: int, start: int, end: int) -> Iterator[LogRecord]:
        place = TopicPartition(self._connection.verdicts_topic, verdict_partition)
        with self._reading, _reaching_broker():
            self._reader.assign([place])
            self._reader.seek(place, start)
            while start < end:
                yield from self._reader.poll(_REQUEST_MS).get(place, ())
                before, start = start, self._reader.position(place, _REQUEST_MS)
                if start in (before, None):
                    raise LogUnavailable("the verdict topic does not answer")

    def publish(self, verdict_partition: int, key: bytes, value: bytes, headers: Headers) -> object:
        sent = self._producer.send(
            self._connection.verdicts_topic, value, key, list(headers), verdict_partition
        )
        self._unacknowledged.append(sent)
        return sent

    def reject(self, partition: int, offset: int, cause: str, detail: str) -> None:
        topic = self._connection.answers_topic
        value = encode(Rejected(topic, partition, offset, cause, detail))
        key = f"{topic}:{partition}:{offset}".encode()
        self._unacknowledged.append(self._producer.send(self._connection.rejected_topic, value, key))

    def flush(self) -> Pending:
        """The producer's own thread sends each record at once, so this has only to watch."""
        count = len(self._unacknowledged)

        def acknowledged() -> bool:
            nonlocal count
            while count and self._unacknowledged[0].is_done:
                if self._unacknowledged[0].failed():  # the broker refused it for good, so this replica stops
                    raise self._unacknowledged[0].exception
                self._unacknowledged.popleft()
                count -= 1
            return not count

        return _in_time(acknowledged)

    def commit(self, commits: Mapping[int, Commit]) -> Pending:
        offsets = [OffsetAndMetadata(commit.offset, commit.metadata, -1) for commit in commits.values()]
        # Not the future that this returns: while the coordinator is unknown, that is the search for it.
        outcomes: list[object] = []
        self._consumer.commit_async(
            dict(zip(self._answers(commits), offsets, strict=True)), lambda _, found: outcomes.append(found)
        )

        def stored() -> bool:
            if outcomes and isinstance(outcomes[0], Exception):
                with _reaching_broker():
                    raise outcomes[0]
            return bool(outcomes)

        return _in_time(stored)

    def _answers(self, partitions: Collection[int]) -> list[TopicPartition]:
        return [TopicPartition(self._connection.answers_topic, number) for number in partitions]

    def _ends(self, places: list[TopicPartition]) -> dict[int, int]:
        with self._reading, _reaching_broker():
            ends = find_offsets(self._reader.end_offsets, places, _REQUEST_MS)
        return {place.partition: end for place, end in ends.items()}

    def _close_producer(self) -> None:
        with suppress(KafkaTimeoutError):
            self._producer.close(timeout=0)
