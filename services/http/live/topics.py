"""With Kafka, the topics know every stream, whoever sent it and whichever replica judged it."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from threading import Lock
from time import monotonic, time

from kafka import KafkaConsumer, TopicPartition
from kafka.errors import KafkaError

from groundwire.services.http.live.recent import RecentStream, RecentStreams
from groundwire.streaming.client.errors import TransportError
from groundwire.streaming.events import Inbound, MalformedEvent, Outbound, decode_inbound, decode_outbound
from groundwire.streaming.log.connection import Connection

_RECORDS_PER_TOPIC = 12_000
_FRESH_SECONDS = 0.5
_WAIT_MS = 5_000
_POLL_MS = 200


class TopicTails:
    """Reads only when asked, and only the topics' last records: an unwatched service pays nothing."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._recent = connection, RecentStreams()
        self._consumer: KafkaConsumer | None = None
        self._positions: dict[TopicPartition, int] = {}
        self._stale_at = 0.0
        self._lock = Lock()  # the consumer is not thread-safe

    def rows(self) -> list[RecentStream]:
        """Blocks."""
        with self._lock:
            if monotonic() >= self._stale_at:
                try:
                    self._catch_up()
                except (KafkaError, OSError) as error:
                    raise TransportError(f"the topics cannot be read: {error}") from error
                self._stale_at = monotonic() + _FRESH_SECONDS
        return self._recent.rows(time())

    def close(self) -> None:
        with self._lock:
            if self._consumer:
                self._consumer.close()

    def _catch_up(self) -> None:
        consumer = self._consumer = self._consumer or KafkaConsumer(
            **self._connection.client_options(),
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            fetch_max_wait_ms=10,
        )
        # The verdicts' ends are fixed first, so that each verdict's input lies before the answers' ends.
        verdicts = self._unread(consumer, self._connection.verdicts_topic)
        answers = self._unread(consumer, self._connection.answers_topic)
        for event, at in chain(self._read(consumer, answers), self._read(consumer, verdicts)):
            self._recent.saw(event, at)

    def _unread(self, consumer: KafkaConsumer, topic: str) -> dict[TopicPartition, range]:
        partitions = [TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic) or ()]
        firsts, ends = (
            consumer.beginning_offsets(partitions, _WAIT_MS),
            consumer.end_offsets(partitions, _WAIT_MS),
        )
        share = _RECORDS_PER_TOPIC // max(len(partitions), 1)
        unread = {
            p: range(max(firsts[p], ends[p] - share, self._positions.get(p, 0)), ends[p]) for p in partitions
        }
        return {partition: offsets for partition, offsets in unread.items() if offsets}

    def _read(
        self, consumer: KafkaConsumer, unread: dict[TopicPartition, range]
    ) -> Iterator[tuple[Inbound | Outbound, float]]:
        if not unread:
            return
        consumer.assign(list(unread))
        for partition, offsets in unread.items():
            consumer.seek(partition, offsets.start)
        deadline = monotonic() + _WAIT_MS / 1000
        while any(consumer.position(p) < unread[p].stop for p in unread) and monotonic() < deadline:
            for partition, records in consumer.poll(_POLL_MS).items():
                decode = (
                    decode_inbound if partition.topic == self._connection.answers_topic else decode_outbound
                )
                for record in records:
                    if record.offset in unread[partition]:
                        self._positions[partition] = record.offset + 1
                        with suppress(MalformedEvent):  # the Analyzer reports it
                            yield decode(record.value or b""), record.timestamp / 1000
