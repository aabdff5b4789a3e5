"""The client over a real broker. The far end is a real worker, and it sends every event twice."""

import asyncio
import subprocess
import sys
from pathlib import Path
from queue import SimpleQueue

import pytest
from kafka import KafkaAdminClient

from benchmarks.clients import CountingTransport
from benchmarks.rigs.broker import Broker, free_port
from benchmarks.rigs.service import Traffic, new_name, wait_until
from benchmarks.rigs.worker import answer_events, working
from groundwire import EventTooLarge, Guard, TransportError, VerdictTimeout
from groundwire.streaming.client import kafka as kafka_transport
from groundwire.streaming.client.client import Client
from groundwire.streaming.events import Delta, Done, Verdict
from groundwire.streaming.log import contact
from groundwire.streaming.log.connection import Connection
from groundwire.streaming.log.kafka import KafkaLog
from groundwire.streaming.log.topics import create_topics
from tests.support.kafka import PacedDetector

SOURCES = ["The bridge opened in 1932."]


def settings(connection):
    return {
        "kafka": connection.address,
        "answers_topic": connection.answers_topic,
        "verdicts_topic": connection.verdicts_topic,
    }


@pytest.fixture
def served(connection, monkeypatch):
    publish = KafkaLog.publish

    def twice(log, partition, key, value, headers):
        for own in (b'{"type": "of a later version"}', value):
            publish(log, partition, key, own, headers)
        return publish(log, partition, key, value, headers)

    monkeypatch.setattr(KafkaLog, "publish", twice)
    with working(connection):
        yield connection


def test_many_streams_get_their_own_verdicts_once(served, client):
    answers = [f"Stream {number} is 🌉. It opened in {1958 - number % 2}." for number in range(20)]

    async def guarded(guard, answer):
        deltas = [answer[at : at + 5] for at in range(0, len(answer), 5)]
        return [item async for item in guard.astream(deltas, SOURCES)]

    async def together(guard):
        return await asyncio.gather(*(guarded(guard, answer) for answer in answers))

    with Guard(**settings(served)) as guard:
        for answer, items in zip(answers, asyncio.run(together(guard)), strict=True):
            assert "".join(item.text for item in items) == answer
            assert [span for item in items for span in item.spans] == client.check(answer, SOURCES).spans
        with pytest.raises(EventTooLarge, match="sources and question take 1,2"):
            guard.check("Hi.", ["é" * 600_000])
        nearly_full = [SOURCES[0] + " é" * 333_000]
        assert guard.check("In 1958.", nearly_full).status == "flagged"


def test_a_kafka_client_loads_neither_torch_nor_ray_and_a_plain_consumer_reads_its_verdicts(served):
    code = f"""
import sys
from groundwire import Guard
with Guard(**{settings(served)}) as guard:
    for _ in range(2):
        assert guard.check("It opened in 1958.", {SOURCES}).status == "flagged"
assert not {{"torch", "ray"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)
    example = Path(__file__).parents[3] / "examples" / "verdict_consumer.py"
    command = [sys.executable, example, served.address, "--topic", served.verdicts_topic, "--streams", "2"]
    lines = subprocess.check_output(command, text=True, timeout=120).splitlines()
    expected = [f"contradicted: '1958', evidence {SOURCES}", "flagged: show up to 18"]
    assert [line.split(" ", 1)[1] for line in lines] == expected * 2


def test_with_no_service_it_fails_closed(connection):
    with Guard(**settings(connection), timeout=0.3) as guard:
        items = []
        with pytest.raises(VerdictTimeout):
            items.extend(guard.stream(["Hello. Bye."], SOURCES))
    assert [(item.text, item.done.status) for item in items] == [("", "unverified")]


@pytest.mark.usefixtures("kafka")  # for the tools that it requires
def test_a_guard_outlives_an_outage_of_the_broker(tmp_path):
    with Broker(tmp_path) as broker:
        connection = broker.connection()
        with Guard(**settings(connection)) as guard:
            broker.stop()
            pending = guard.submit({"answer": "It opened in 1958.", "sources": SOURCES})
            broker.start()
            with working(connection):
                assert pending.result().status == "flagged"


def test_a_client_reads_only_its_own_partition_beside_a_program_that_produces_by_key(connection):
    transport, others = CountingTransport(connection), [new_name() for _ in range(40)]
    with Client(transport, timeout=120) as guard, Traffic(connection) as traffic, working(connection):
        for _ in range(2):
            assert guard.check("In 1958.", SOURCES).status == "flagged"
        traffic.send(event for name in others for event in answer_events(name))
        traffic.wait_for(Done, others)
        assert guard.check("In 1958.", SOURCES).status == "flagged"
    assert {traffic.events[name][-1].status for name in others} == {"flagged"}
    assert len({traffic.records[name][0].partition for name in others}) > 1
    assert len({record.partition for record in transport.fetched}) == 1


def test_verdicts_are_found_on_a_partition_of_another_number_and_on_one_that_is_added(kafka, monkeypatch):
    monkeypatch.setattr(kafka_transport, "_METADATA_MS", 300)
    monkeypatch.setattr(kafka_transport, "_SURVEY_SECONDS", 0.2)
    connection = Connection(kafka.address, *(new_name() for _ in range(3)))
    create_topics(connection, 1)
    record = {"answer": "In 1958.", "sources": SOURCES}
    transport = CountingTransport(connection)
    with Client(transport, timeout=120) as guard, KafkaAdminClient(**connection.client_options()) as admin:
        admin.create_partitions({connection.answers_topic: 5, connection.verdicts_topic: 3})
        wait_until(lambda: transport._partitions.count == 5, "it has seen the new partitions")
        pending = [guard.submit(record) for _ in range(20)]
        with working(connection):
            assert {own.result().status for own in pending} == {"flagged"}
            assert {own.status for own in guard.check_many([record] * 40, in_flight=20)} == {"flagged"}
    assert {record.partition for record in transport.fetched} == {0, 1, 2}


def test_a_caller_that_leaves_stops_the_work(connection):
    with Traffic(connection) as traffic, working(connection, PacedDetector()):
        with Guard(**settings(connection)) as guard:
            pending = guard.submit({"answer": "It is a bridge. " * 5_000, "sources": SOURCES})
            traffic.wait_for(Verdict, [pending.stream])
            pending.abandon()
        traffic.wait_for(Done, [pending.stream])
    assert traffic.events[pending.stream][-1].reason == "aborted"
    assert len(traffic.events[pending.stream]) < 2_500


def test_a_stream_with_no_start_hears_why(served):
    transport, heard = kafka_transport.KafkaTransport(served), SimpleQueue()
    with Client(transport):
        transport.listen("s", heard.put)
        transport.send(Delta("s", 1, "Hello."))
        assert heard.get(timeout=120).reason == "missing_start"


def test_it_says_when_its_topics_are_gone_and_works_again_once_they_are_back(connection, monkeypatch):
    for name, value in {"_METADATA_MS": 300, "_SURVEY_SECONDS": 0.3, "_CONNECT_MS": 2_000}.items():
        monkeypatch.setattr(kafka_transport, name, value)
    transport = kafka_transport.KafkaTransport(connection)
    with Client(transport, timeout=120) as guard, KafkaAdminClient(**connection.client_options()) as admin:
        topics = {connection.answers_topic, connection.verdicts_topic}
        admin.delete_topics(list(topics))
        wait_until(
            lambda: not (transport.reaches_topics or topics & set(admin.list_topics())), "they are gone"
        )
        create_topics(connection, 2)
        wait_until(lambda: transport.reaches_topics and transport._partitions.count == 2, "they are back")
        with working(connection):
            assert guard.check("In 1958.", SOURCES).status == "flagged"


def test_a_missing_topic_is_named(connection, monkeypatch):
    monkeypatch.setattr(kafka_transport, "_CONNECT_MS", 2_000)
    with pytest.raises(TransportError, match="has no topic absent"):
        Guard(**{**settings(connection), "answers_topic": "absent"})


def test_a_broker_that_is_down_is_named(monkeypatch):
    monkeypatch.setattr(contact, "_PATIENCE_SECONDS", 0.5)
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(TransportError, match=f"cannot use Kafka at {address}.*no broker answers"):
        Guard(kafka=address)
