"""Any number of streams over one Kafka producer and one consumer."""

import logging
from contextlib import ExitStack, nullcontext, suppress
from functools import partial
from threading import Event, Thread
from typing import Any

from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import KafkaError, KafkaTimeoutError, MessageSizeTooLargeError

from groundwire.streaming.client.errors import EventTooLarge, TransportError
from groundwire.streaming.client.listeners import Listeners
from groundwire.streaming.events import Alert, Inbound, MalformedEvent, Start, decode_outbound, encode
from groundwire.streaming.log.connection import Connection
from groundwire.streaming.log.spans import processing, send_in_span
from groundwire.streaming.transport import Listener

MAX_EVENT_BYTES = 1_000_000  # with its key and framing, within a broker's default limit of 1 MiB
_CONNECT_MS = 10_000
_METADATA_MS = 10_000  # how soon a partition that is added is seen
_POLL_MS = 250
_FLUSH_SECONDS = 5
_log = logging.getLogger(__name__)


class KafkaTransport:
    """Its consumer joins no group: it reads all new verdicts, and keeps those of its own streams."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._listeners = Listeners()
        self._closing = Event()
        try:
            self._connect()
        except (KafkaError, OSError) as error:
            raise TransportError(f"cannot use Kafka at {connection.address}: {error}") from error
        self._thread = Thread(target=self._consume, name="groundwire-verdicts", daemon=True)
        self._thread.start()

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    def listen(self, stream: str, listener: Listener) -> None:
        self._listeners.add(stream, listener)

    def forget(self, stream: str) -> None:
        self._listeners.remove(stream)

    def send(self, event: Inbound) -> None:
        self._listeners.require_open()
        value = encode(event)
        if len(value) > MAX_EVENT_BYTES:
            what = "the sources and question take" if isinstance(event, Start) else "one delta takes"
            raise EventTooLarge(f"{what} {len(value):,} bytes, and a Kafka record holds {MAX_EVENT_BYTES:,}")
        topic = self._connection.answers_topic
        send = partial(self._producer.send, topic, value, event.stream.encode())
        try:
            # The service takes a stream's trace from its first record.
            sent = send_in_span(topic, event.stream, None, send) if isinstance(event, Start) else send()
        except KafkaError as error:
            raise TransportError(f"Kafka did not take an event: {error}") from error
        sent.add_errback(self._refused, event.stream)

    def close(self) -> None:
        self._listeners.close("the guard is closed")
        if not self._closing.is_set():
            self._closing.set()
            self._close_producer()
            self._thread.join(_FLUSH_SECONDS)

    def _connect(self) -> None:
        options = self._connection.client_options() | {
            "client_id": "groundwire-client",
            "allow_auto_create_topics": False,  # the service makes them, with enough partitions
            "metrics_enabled": False,
        }
        with ExitStack() as on_failure:
            self._producer = KafkaProducer(**options, max_block_ms=_CONNECT_MS)
            on_failure.callback(self._close_producer)
            # This also fills the producer's metadata, so that `send` never blocks an event loop.
            self._partitions_of(self._connection.answers_topic)
            partitions = self._partitions_of(self._connection.verdicts_topic)
            self._consumer = KafkaConsumer(
                **options,
                enable_auto_commit=False,
                auto_offset_reset="earliest",
                metadata_max_age_ms=_METADATA_MS,
            )
            on_failure.callback(self._consumer.close)
            self._consumer.assign(partitions)
            # Fixed before the first `start` is sent. A lazy seek to the end could pass over its verdicts.
            for partition, offset in self._consumer.end_offsets(partitions, _CONNECT_MS).items():
                self._consumer.seek(partition, offset)
            on_failure.pop_all()

    def _partitions_of(self, topic: str) -> list[TopicPartition]:
        try:
            return [TopicPartition(topic, number) for number in self._producer.partitions_for(topic)]
        except KafkaTimeoutError:
            raise TransportError(
                f"Kafka at {self._connection.address} has no topic {topic}: run `groundwire serve` first"
            ) from None

    def _close_producer(self) -> None:
        with suppress(KafkaTimeoutError):
            self._producer.flush(_FLUSH_SECONDS)
        with suppress(KafkaTimeoutError):
            self._producer.close(timeout=0)

    def _refused(self, stream: str, error: Exception) -> None:
        hint = ": the topic's record limit is too low" if isinstance(error, MessageSizeTooLargeError) else ""
        self._listeners.fail(stream, f"Kafka did not take an event ({type(error).__name__}){hint}", error)

    def _consume(self) -> None:
        try:
            with self._consumer:
                while not self._closing.is_set():
                    self._follow_new_partitions()
                    for records in self._consumer.poll(_POLL_MS).values():
                        for record in records:
                            self._deliver(record)
        except Exception as error:
            self._listeners.close(f"reading verdicts from Kafka failed: {error}", error)

    def _follow_new_partitions(self) -> None:
        topic, assigned = self._connection.verdicts_topic, self._consumer.assignment()
        numbers = self._consumer.partitions_for_topic(topic)
        if len(numbers) > len(assigned):
            positions = {partition: self._consumer.position(partition) for partition in assigned}
            self._consumer.assign([TopicPartition(topic, number) for number in numbers])
            for partition, offset in positions.items():
                self._consumer.seek(partition, offset)

    def _deliver(self, record: Any) -> None:
        if (record.key or b"").decode(errors="replace") not in self._listeners:
            return  # other clients' verdicts are never parsed
        try:
            event = decode_outbound(record.value or b"")
        except MalformedEvent as error:
            _log.warning("skipped a record on the verdict topic: %s", error)
            return
        with nullcontext() if isinstance(event, Alert) else processing(record, event.stream):
            self._listeners.deliver(event)
