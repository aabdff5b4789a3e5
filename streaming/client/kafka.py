"""Any number of streams over one Kafka producer and one consumer."""

import logging
from contextlib import ExitStack, nullcontext, suppress
from functools import partial
from threading import Event, Thread
from time import monotonic
from typing import Any

from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import KafkaError, KafkaTimeoutError, MessageSizeTooLargeError, RetriableError

from groundwire.streaming.client.errors import EventTooLarge, TransportError
from groundwire.streaming.client.listeners import Listeners
from groundwire.streaming.client.partitions import Partitions
from groundwire.streaming.events import (
    Alert,
    Done,
    Inbound,
    MalformedEvent,
    Start,
    abandoning,
    decode_outbound,
    encode,
)
from groundwire.streaming.log.bounds import find_offsets
from groundwire.streaming.log.connection import Connection
from groundwire.streaming.log.contact import make_contact
from groundwire.streaming.log.spans import processing, send_in_span
from groundwire.streaming.transport import Listener

MAX_EVENT_BYTES = 1_000_000  # with its key and framing, within a broker's default limit of 1 MiB
_CONNECT_MS = 10_000
_METADATA_MS = 10_000  # how soon a partition that is added is seen
_POLL_MS, _FETCH_WAIT_MS = 50, 100  # a partition that is newly wanted waits for both
_SURVEY_SECONDS, _SURVEY_MS, _SURVEYS_MISSED = 2.0, 2_000, 3
_FLUSH_SECONDS = 5
_log = logging.getLogger(__name__)


class KafkaTransport:
    """Its consumer joins no group: it reads the partitions that its own streams are answered on."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._listeners = Listeners()
        self._closing, self._sent_start = Event(), Event()
        try:
            self._connect()
        except (KafkaError, OSError) as error:
            raise TransportError(f"cannot use Kafka at {connection.address}: {error}") from error
        self._surveyed_at = monotonic()
        self._thread = Thread(target=self._consume, name="groundwire-verdicts", daemon=True)
        self._thread.start()

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    @property
    def reaches_topics(self) -> bool:
        return self.alive and monotonic() - self._surveyed_at < _SURVEYS_MISSED * _SURVEY_SECONDS

    def listen(self, stream: str, listener: Listener) -> None:
        self._listeners.add(stream, listener)

    def forget(self, stream: str) -> None:
        if self._listeners.remove(stream) and self._partitions.of(stream) is not None:
            with suppress(TransportError):
                self.send(abandoning(stream))
        self._partitions.release(stream)

    def send(self, event: Inbound) -> None:
        self._listeners.require_open()
        value = encode(event)
        if len(value) > MAX_EVENT_BYTES:
            what = "the sources and question take" if isinstance(event, Start) else "one delta takes"
            raise EventTooLarge(f"{what} {len(value):,} bytes, and a Kafka record holds {MAX_EVENT_BYTES:,}")
        topic = self._connection.answers_topic
        partition = self._partitions.of(event.stream)
        if partition is None or isinstance(event, Start):
            continues = event.continues if isinstance(event, Start) else None
            partition = self._partitions.place(event.stream, continues)
            self._sent_start.set()
            if event.stream not in self._listeners:  # so nothing will forget it
                self._partitions.release(event.stream)
        send = partial(self._producer.send, topic, value, event.stream.encode(), partition=partition)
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
            self._sent_start.set()
            self._close_producer()
            self._thread.join(_FLUSH_SECONDS)

    def _connect(self) -> None:
        make_contact(self._connection)
        options = self._connection.client_options() | {
            "client_id": "groundwire-client",
            "allow_auto_create_topics": False,  # the service makes them, with enough partitions
            "metrics_enabled": False,
            "metadata_max_age_ms": _METADATA_MS,
        }
        with ExitStack() as on_failure:
            self._producer = KafkaProducer(**options, max_block_ms=_CONNECT_MS)
            on_failure.callback(self._close_producer)
            # This also fills the producer's metadata, so that `send` never blocks an event loop.
            self._partitions = Partitions(len(self._partitions_of(self._connection.answers_topic)))
            verdicts = self._partitions_of(self._connection.verdicts_topic)
            self._consumer = KafkaConsumer(
                **options,
                enable_auto_commit=False,
                auto_offset_reset="earliest",
                fetch_max_wait_ms=_FETCH_WAIT_MS,
            )
            on_failure.callback(self._consumer.close)
            # Where to read a partition from. Found before a `start` is sent, so ahead of its verdicts.
            self._resume_at = find_offsets(self._consumer.end_offsets, verdicts, _CONNECT_MS)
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
                survey_at = monotonic() + _SURVEY_SECONDS
                while not self._closing.is_set():
                    if monotonic() >= survey_at:
                        self._survey()
                        survey_at = monotonic() + _SURVEY_SECONDS
                    self._sent_start.clear()
                    if not self._follow():
                        self._sent_start.wait(survey_at - monotonic())
                        continue
                    for records in self._consumer.poll(_POLL_MS).values():
                        for record in records:
                            self._deliver(record)
        except Exception as error:
            self._listeners.close(f"reading verdicts from Kafka failed: {error}", error)

    def _survey(self) -> None:
        """Finds the topics' partitions and ends. While the broker or a topic is away, the last ones stand."""
        answers, topic = self._connection.answers_topic, self._connection.verdicts_topic
        with suppress(RetriableError):
            verdicts = [TopicPartition(topic, number) for number in self._producer.partitions_for(topic)]
            places = [*verdicts, TopicPartition(answers, 0)]
            ends = find_offsets(self._consumer.end_offsets, places, _SURVEY_MS)
            self._resume_at = {place: self._resume_at.get(place, 0) for place in verdicts}
            wanted = self._wanted()  # only now, as a stream that began meanwhile may have verdicts already
            self._resume_at |= {place: ends[place] for place in verdicts if place not in wanted}
            self._partitions.count = len(self._producer.partitions_for(answers))
            self._surveyed_at = monotonic()

    def _wanted(self) -> set[TopicPartition]:
        numbers = self._partitions.to_read()
        return {place for place in self._resume_at if numbers is None or place.partition in numbers}

    def _follow(self) -> bool:
        """Whether any partition is wanted."""
        wanted, assigned = self._wanted(), self._consumer.assignment()
        if wanted != assigned:
            self._consumer.assign(list(wanted))
            for place in wanted:
                self._consumer.seek(place, self._resume_at[place])
        return bool(wanted)

    def _deliver(self, record: Any) -> None:
        self._resume_at[TopicPartition(record.topic, record.partition)] = record.offset + 1
        if (stream := (record.key or b"").decode(errors="replace")) not in self._listeners:
            return  # other clients' verdicts are never parsed
        self._partitions.hear(stream, record.partition)
        try:
            event = decode_outbound(record.value or b"")
        except MalformedEvent as error:
            _log.warning("skipped a record on the verdict topic: %s", error)
            return
        if isinstance(event, Done):
            self._partitions.release(stream)
        with nullcontext() if isinstance(event, Alert) else processing(record, event.stream):
            self._listeners.deliver(event)
