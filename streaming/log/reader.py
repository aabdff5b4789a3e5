"""Reads stretches of the answers and verdicts topics, outside any group. One thread at a time may use it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from time import monotonic

from kafka import KafkaConsumer, TopicPartition

from groundwire.streaming.events import Inbound, MalformedEvent, Outbound, decode_inbound, decode_outbound
from groundwire.streaming.log.bounds import Offsets, find_offsets
from groundwire.streaming.log.connection import Connection

_WAIT_MS, _POLL_MS = 5_000, 200


class TopicReader:
    def __init__(self, connection: Connection) -> None:
        self._answers_topic = connection.answers_topic
        self._consumer = KafkaConsumer(
            **connection.client_options(),
            enable_auto_commit=False,
            allow_auto_create_topics=False,
            auto_offset_reset="earliest",
            fetch_max_wait_ms=10,
        )
        self.positions: Offsets = {}

    def close(self) -> None:
        self._consumer.close()

    def unread(self, topic: str) -> dict[TopicPartition, range]:
        places = [
            TopicPartition(topic, number) for number in self._consumer.partitions_for_topic(topic) or ()
        ]
        firsts = find_offsets(self._consumer.beginning_offsets, places, _WAIT_MS)
        ends = find_offsets(self._consumer.end_offsets, places, _WAIT_MS)
        return {p: range(max(firsts[p], self.positions.get(p, 0)), ends[p]) for p in places}

    def offsets_at(self, unread: Mapping[TopicPartition, range], time: float) -> Offsets:
        """Of each partition's first record from that time on, or else its end."""
        found = (
            self._consumer.offsets_for_times(dict.fromkeys(unread, int(time * 1000)), _WAIT_MS)
            if unread
            else {}
        )
        return {p: found[p].offset if found.get(p) else offsets.stop for p, offsets in unread.items()}

    def read(self, wanted: Mapping[TopicPartition, range]) -> Iterator[tuple[Inbound | Outbound, float, int]]:
        """Each event with its time and its partition's number."""
        consumer, left = self._consumer, {place: offsets for place, offsets in wanted.items() if offsets}
        if not left:
            return
        consumer.assign(list(left))
        consumer.resume(*left)
        for place, offsets in left.items():
            consumer.seek(place, offsets.start)
        deadline = monotonic() + _WAIT_MS / 1000
        while left:
            if monotonic() > deadline:
                raise TimeoutError("the topics do not answer")
            for place, records in consumer.poll(_POLL_MS).items():
                decode = decode_inbound if place.topic == self._answers_topic else decode_outbound
                deadline = monotonic() + _WAIT_MS / 1000
                for record in (record for record in records if record.offset in wanted[place]):
                    self.positions[place] = record.offset + 1
                    with suppress(MalformedEvent):  # the Analyzer reports it
                        yield decode(record.value or b""), record.timestamp / 1000, place.partition
            for place in [place for place in left if consumer.position(place) >= left[place].stop]:
                self.positions[place] = left.pop(place).stop
                consumer.pause(place)
