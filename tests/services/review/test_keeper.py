"""With a real broker. The events are those of a producer that never speaks HTTP."""

import asyncio
from contextlib import closing

import pytest
from kafka import KafkaProducer

from benchmarks.rigs.scripted import ScriptedDetector
from groundwire.services.review import keeper as keeping
from groundwire.services.review.keeper import Keeper
from groundwire.services.review.store import Label
from groundwire.services.settings import Settings
from groundwire.streaming.engine.engine import Engine
from groundwire.streaming.events import Inbound, encode
from groundwire.streaming.files.records import Record, record_events
from tests.support.http import PATIENCE, RIGHT, SOURCE, WRONG, eventually


def events(name, answer=RIGHT + WRONG):
    engine = Engine(ScriptedDetector("1958"))
    inbound = list(record_events(Record(id=f"own-{name}", sources=[SOURCE], answer=answer), name, chunk=20))
    for event in inbound:
        engine.submit(event)
    return [*inbound, *engine.drain()]


@pytest.fixture
def publish(connection):
    def send(events, **options):
        for event in events:
            topic = connection.answers_topic if isinstance(event, Inbound) else connection.verdicts_topic
            producer.send(topic, encode(event), event.stream.encode(), **options)
            producer.flush(PATIENCE)

    with closing(KafkaProducer(**connection.client_options())) as producer:
        for topic in (connection.answers_topic, connection.verdicts_topic):
            producer.send(topic, b"junk", b"a").get(PATIENCE)
        yield send


@pytest.fixture
def start(connection, tmp_path):
    settings = Settings(review_db=str(tmp_path / "reviews.db"), review_sample=0, connection=connection)
    return lambda: closing(Keeper(settings))


def ask(keeper, method, *arguments):
    assert keeper.alive
    return asyncio.run(keeper.call(method, "", *arguments))


def names(keeper):
    return {row["stream"] for row in ask(keeper, "page")}


def test_a_restart_loses_no_stream_and_brings_back_no_deleted_one(start, publish):
    straddling = events("straddling")
    with start() as keeper:
        publish([*straddling[:2], *events("grounded", RIGHT), *events("labelled"), *events("deleted")])
        eventually(lambda: names(keeper) == {"labelled", "deleted"})
        ask(keeper, "label", "labelled", Label(False))
        assert ask(keeper, "delete", "own-deleted") == 1
    publish([*straddling[2:], *events("meanwhile")])
    with start() as keeper:
        eventually(lambda: names(keeper) >= {"straddling", "meanwhile"})
        assert names(keeper) == {"labelled", "straddling", "meanwhile"}
        assert ask(keeper, "get", "labelled")["faithful"] is False
        found = ask(keeper, "get", "straddling")
    assert found["record"] == {"id": "own-straddling", "sources": [SOURCE], "answer": RIGHT + WRONG}
    assert [span["text"] for span in found["spans"]] == ["1958"]


def test_a_backlog_is_read_in_turns_and_older_streams_are_left_alone(start, publish, monkeypatch):
    monkeypatch.setattr(keeping, "_VERDICTS_IN_A_TURN", 8)
    monkeypatch.setattr(keeping, "_CLOCK_SKEW_SECONDS", 0.001)
    most_open, save = [], Keeper._save

    def counting(keeper, reached):
        most_open.append(len(keeper._transcripts._open))
        save(keeper, reached)

    monkeypatch.setattr(Keeper, "_save", counting)
    publish(events("before the database"), partition=0)
    with start():
        pass
    for number in range(30):
        publish(events(f"busy-{number}"), partition=0)
    publish(events("quiet"), partition=1)
    with start() as keeper:
        eventually(lambda: "quiet" in names(keeper))
        assert names(keeper) == {"quiet", *(f"busy-{number}" for number in range(30))}
    assert max(most_open) < 10
