"""A worker on a real broker, without Ray: what only Kafka's own records and listeners can show."""

import subprocess
from contextlib import closing, contextmanager
from threading import Event, Thread

import pytest
from kafka import KafkaProducer
from kafka.errors import KafkaError

from benchmarks.rigs.scripted import ScriptedDetector
from benchmarks.rigs.service import GROUNDWIRE, Traffic, as_options, assert_sound, group_of, topic_settings
from benchmarks.rigs.worker import SESSION_SECONDS, answer_events
from groundwire.services.settings import load_settings
from groundwire.streaming.engine.engine import Engine
from groundwire.streaming.events import Done, encode
from groundwire.streaming.log.kafka import KafkaLog
from groundwire.streaming.log.topics import create_topics
from groundwire.streaming.log.worker import Worker
from tests.support.tools import require


@contextmanager
def working(connection):
    stopping = Event()

    def run():
        with closing(KafkaLog(connection, group_of(connection), SESSION_SECONDS)) as log:
            worker = Worker(Engine(ScriptedDetector("1958")), log, SESSION_SECONDS)
            while not stopping.is_set():
                worker.turn()
            worker.drain(5)

    thread = Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()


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


def test_tls_and_scram_with_the_password_in_a_file(kafka, connection, tmp_path, monkeypatch, caplog):
    secure, password = kafka.secure_settings()
    (tmp_path / "password").write_text(f"{password}\n")
    monkeypatch.setenv("GROUNDWIRE_KAFKA_PASSWORD_FILE", str(tmp_path / "password"))
    settings = load_settings(topic_settings(connection) | secure)
    caplog.set_level("DEBUG")
    with Traffic(connection) as traffic, working(settings.connection):
        traffic.send(answer_events("private"))
        traffic.wait_for(Done, ["private"])
        create_topics(settings.connection, 1)
    assert "SCRAM-SHA-512" in caplog.text
    assert password not in caplog.text + repr(settings)


def test_a_wrong_password_gets_a_clear_error_that_does_not_show_it(kafka, monkeypatch):
    monkeypatch.setenv("GROUNDWIRE_KAFKA_PASSWORD", "not-the-password")
    command = [GROUNDWIRE, "serve", *as_options(kafka.secure_settings()[0])]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 1
    assert "cannot use Kafka" in result.stderr
    assert "not-the-password" not in result.stderr and "Traceback" not in result.stderr


def test_a_broker_with_an_unknown_certificate_is_refused(kafka):
    secure, password = kafka.secure_settings()
    settings = load_settings(secure | {"kafka_ca_file": None, "kafka_tls": True, "kafka_password": password})
    with pytest.raises(KafkaError):
        create_topics(settings.connection, 1)
