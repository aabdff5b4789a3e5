"""The client over a real broker. The far end is the real engine, and it sends every event twice."""

import asyncio
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from threading import Event, Thread

import pytest
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition

from benchmarks.rigs.broker import Broker, free_port
from benchmarks.rigs.scripted import ScriptedDetector
from groundwire import EventTooLarge, Guard, TransportError, VerdictTimeout
from groundwire.streaming.client import kafka as kafka_transport
from groundwire.streaming.engine.engine import Engine
from groundwire.streaming.events import Start, decode_inbound, encode

SOURCES = ["The bridge opened in 1932."]


def settings(connection):
    return {
        "kafka": connection.address,
        "answers_topic": connection.answers_topic,
        "verdicts_topic": connection.verdicts_topic,
    }


@contextmanager
def serving(connection):
    stop, engine = Event(), Engine(ScriptedDetector("1958"))

    def serve():
        options = connection.client_options()
        with (
            KafkaConsumer(**options, auto_offset_reset="earliest") as consumer,
            KafkaProducer(**options) as producer,
        ):
            topic = connection.answers_topic
            consumer.assign([TopicPartition(topic, number) for number in producer.partitions_for(topic)])
            while not stop.is_set():
                for records in consumer.poll(200).values():
                    for record in records:
                        engine.submit(decode_inbound(record.value))
                for event in engine.drain():
                    for value in (b'{"type": "of a later version"}', encode(event), encode(event)):
                        producer.send(connection.verdicts_topic, value, event.stream.encode())

    thread = Thread(target=serve)
    thread.start()
    try:
        yield connection
    finally:
        stop.set()
        thread.join()


@pytest.fixture
def served(connection):
    with serving(connection):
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
            with serving(connection):
                assert pending.result().status == "flagged"


def test_it_follows_a_partition_that_is_added_later(connection, monkeypatch):
    monkeypatch.setattr(kafka_transport, "_METADATA_MS", 300)
    transport, heard = kafka_transport.KafkaTransport(connection), Event()
    transport.listen("s", lambda event: isinstance(event, Exception) or heard.set())
    engine = Engine(ScriptedDetector())
    engine.submit(Start(stream="s", seq=0, sources=[]))
    with KafkaAdminClient(**connection.client_options()) as admin:
        admin.create_partitions({connection.verdicts_topic: 5})
    with KafkaProducer(**connection.client_options(), metadata_max_age_ms=300) as producer:
        while len(producer.partitions_for(connection.verdicts_topic)) < 5:
            heard.wait(0.1)
        producer.send(connection.verdicts_topic, encode(next(engine.drain())), b"s", partition=4)
    assert heard.wait(60)
    transport.close()


def test_a_missing_topic_is_named(connection, monkeypatch):
    monkeypatch.setattr(kafka_transport, "_CONNECT_MS", 2_000)
    with pytest.raises(TransportError, match="has no topic absent"):
        Guard(**{**settings(connection), "answers_topic": "absent"})


def test_a_broker_that_is_down_is_named():
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(TransportError, match=f"cannot use Kafka at {address}"):
        Guard(kafka=address)
