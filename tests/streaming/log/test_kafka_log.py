"""A worker on a real broker, without Ray: what only Kafka's own records and listeners can show."""

import json
import subprocess
from contextlib import closing
from pathlib import Path
from threading import Event

import pytest
from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaConfigurationError
from msgspec.structs import replace

from benchmarks.rigs.service import (
    GROUNDWIRE,
    PATIENCE,
    Traffic,
    as_options,
    assert_sound,
    group_of,
    new_name,
    topic_settings,
    wait_until,
)
from benchmarks.rigs.worker import answer_events, working
from groundwire.streaming.events import Alert, Done, Verdict, abandoning, encode
from groundwire.streaming.log.connection import Connection
from groundwire.streaming.log.interface import LogUnavailable
from groundwire.streaming.log.kafka import KafkaLog
from groundwire.streaming.log.topics import create_topics
from groundwire.streaming.log.worker import Worker
from tests.support.kafka import PacedDetector, topic_shapes
from tests.support.tools import require


def test_records_that_kafka_python_cannot_parse_are_rejected_and_the_partition_goes_on(kafka):
    kcat, connection = require("kcat"), kafka.connection(partitions=1)
    with Traffic(connection) as traffic, working(connection):
        events = answer_events("sound")
        traffic.send(events[:2])
        produce = [kcat, "-P", "-b", connection.address, "-t", connection.answers_topic, "-k", "other"]
        subprocess.run([*produce, "-H", b"\xff=1"], input=b"{}\n", check=True)
        traffic.send_bytes(None, b"tombstone")
        traffic.send(events[2:])
        traffic.wait_for(Done, ["sound"])
        traffic.wait(lambda: len(traffic.rejected) == 2, "both are rejected")
    assert traffic.events["sound"][-1].status == "flagged"
    assert [(found.topic, found.partition, found.offset, found.cause) for found in traffic.rejected] == [
        (connection.answers_topic, 0, offset, "malformed_event") for offset in (2, 3)
    ]


def test_every_compression_is_read_and_an_aborted_transaction_is_not(connection):
    codecs = ["gzip", "snappy", "lz4", "zstd"]
    with KafkaProducer(**connection.client_options(), transactional_id=connection.answers_topic) as producer:
        producer.init_transactions()
        producer.begin_transaction()
        producer.send(
            connection.answers_topic, encode(answer_events("gzip", policy="block")[0]), b"gzip"
        ).get(60)
        producer.abort_transaction()
    for codec in codecs:
        with KafkaProducer(**connection.client_options(), compression_type=codec, linger_ms=100) as producer:
            for event in answer_events(codec):
                producer.send(connection.answers_topic, encode(event), codec.encode())
    with Traffic(connection) as traffic, working(connection):
        traffic.wait_for(Done, codecs)
    assert {traffic.events[codec][-1].status for codec in codecs} == {"flagged"}


def test_a_new_owner_repeats_nothing(connection):
    events = answer_events("moved")
    with Traffic(connection) as traffic:
        with working(connection):
            traffic.send([*events[:-1], *answer_events("done")])
            traffic.wait_for(Done, ["done"])
            traffic.wait(lambda: traffic.events["moved"], "it has begun")
        with working(connection):
            traffic.send(events[-1:])
            traffic.wait_for(Done, ["moved"])
    assert [event.seq for event in traffic.events["moved"] if hasattr(event, "seq")] == [0, 1, 2, 3, 4]
    assert_sound(traffic.events["done"])


def test_an_abandoned_stream_ends_at_once_and_the_rest_of_it_is_not_judged(connection):
    detector = PacedDetector()
    long = answer_events("left", "It is a bridge. " * 5_000, chunk=8_000)
    with Traffic(connection) as traffic, working(connection, detector):
        traffic.send(long)
        traffic.wait_for(Verdict, ["left"])
        traffic.send([abandoning("left"), abandoning("left"), abandoning("unknown"), *answer_events("next")])
        traffic.wait_for(Done, ["left", "next"])
    assert_sound(traffic.events["left"])
    assert traffic.events["left"][-1].reason == "aborted"
    assert len(traffic.events["left"]) < 2_500
    assert all(answer.closed for answer in detector.answers)
    assert (traffic.events["unknown"], traffic.rejected) == ([], [])


def test_streams_are_judged_while_the_broker_has_yet_to_say_where_the_topics_end(connection, monkeypatch):
    asked, answer, find_ends = Event(), Event(), Worker._find_ends

    def slowly(*arguments):
        asked.set()
        assert answer.wait(PATIENCE)
        return find_ends(*arguments)

    monkeypatch.setattr(Worker, "_find_ends", slowly)
    with Traffic(connection) as traffic, working(connection, idle_seconds=0.5):
        try:
            assert asked.wait(PATIENCE)
            traffic.send([*answer_events("whole"), *answer_events("silent")[:2]])
            traffic.wait_for(Done, ["whole"])
        finally:
            answer.set()
        traffic.wait_for(Done, ["silent"])
    assert traffic.events["silent"][-1].reason == "idle"


def test_it_goes_on_from_the_topics_and_the_commit_that_the_first_release_left(kafka):
    stored = json.loads(Path(__file__).with_name("first_release.json").read_text("utf-8"))
    connection = kafka.connection(partitions=1)
    with KafkaProducer(**connection.client_options()) as producer:
        for topic, name in ((connection.answers_topic, "answers"), (connection.verdicts_topic, "verdicts")):
            for value in stored[name]:
                producer.send(topic, value.encode(), json.loads(value)["stream"].encode())
    with KafkaConsumer(**connection.client_options(), group_id=group_of(connection)) as consumer:
        consumer.commit(
            {TopicPartition(connection.answers_topic, 0): OffsetAndMetadata(*stored["commit"], -1)}
        )
    with Traffic(connection) as traffic, working(connection):
        for value in stored["later_answers"]:
            traffic.send_bytes(value.encode(), b"open")
        traffic.wait_for(Done, ["open"])
    found = [
        encode(replace(event, decided_by=None) if isinstance(event, Verdict) else event)
        for name in ("ended", "open")
        for event in traffic.events[name]
        if not isinstance(event, Alert)
    ]
    expected = map(json.loads, stored["verdicts"] + stored["later_verdicts"])
    expected = sorted((own for own in expected if own["type"] != "alert"), key=lambda own: own["stream"])
    assert list(map(json.loads, found)) == expected
    assert traffic.rejected == []


def test_a_session_that_the_broker_would_refuse_is_named_before_any_model_loads(connection):
    command = [GROUNDWIRE, "serve", *as_options(topic_settings(connection) | {"session_seconds": 2})]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 1
    assert "session_seconds is 2, and the broker allows 6 to 1800" in result.stderr
    assert "Traceback" not in result.stderr


def test_such_a_session_is_named_on_joining_too(connection):
    with (
        closing(KafkaLog(connection, group_of(connection), 2)) as log,
        pytest.raises(KafkaConfigurationError, match="session_seconds"),
    ):
        wait_until(lambda: log.poll(0.5, []).owned, "it has joined")


def test_one_broker_holds_one_replica_for_as_long_as_asked(kafka):
    connection = Connection(kafka.address, *(new_name() for _ in range(3)))
    assert create_topics(connection, 2, retention_hours=3) == 2
    assert create_topics(connection, 5, retention_hours=9) == 2
    assert topic_shapes(connection) == {(1, "1", str(3 * 3_600_000))}


def test_a_partition_without_a_leader_is_an_outage_and_no_crash(connection):
    with closing(KafkaLog(connection, group_of(connection), 6)) as log:
        assert log.ends([0, 1]) == {0: 0, 1: 0}
        with pytest.raises(LogUnavailable):
            log.ends([0, 99])
