from contextlib import closing

import httpx2
from kafka import KafkaProducer

from groundwire.services.http.live.recent import RecentStreams
from groundwire.streaming.events import Delta, Done, End, Span, Start, Verdict, encode
from tests.support.http import PATIENCE, RIGHT, SOURCE, WRONG, eventually

SPAN = Span(0, 1, "x", "unsupported", 0.9, [])


def verdict(seq, start, end, spans=()):
    return Verdict("a", seq, start, end, end, 0.9 if spans else 0.1, "m", list(spans), [])


def test_lag_runs_from_the_input_that_settled_a_sentence_to_its_verdict():
    recent = RecentStreams()
    inbound = [
        Start(stream="a", seq=0, sources=[], offsets="utf16"),
        Delta("a", 1, "🌉. "),
        Delta("a", 2, "Two."),
    ]
    for at, event in enumerate([*inbound, inbound[1], End("a", 3)]):
        recent.saw(event, at)
    for _ in range(2):
        recent.saw(verdict(0, 0, 4, [SPAN]), 5)
    (row,) = recent.rows(5)
    assert (row.status, row.sentences, row.spans, row.lag_ms) == ("streaming", 1, 1, 3000)
    assert recent.rows(14)[0].lag_ms == 10_000  # the last sentence is still waiting
    recent.saw(verdict(1, 4, 8), 6)
    recent.saw(Done("a", 2, "flagged", 0.9, 8, None), 6)
    assert [(row.status, row.sentences, row.lag_ms) for row in recent.rows(99)] == [("flagged", 2, 3000)]


def test_only_the_newest_are_listed():
    recent = RecentStreams()
    for number in range(5000):
        recent.saw(Done(str(number), 0, "grounded", 0, 0, None), number)
    assert [int(row.stream) for row in recent.rows(0)] == list(range(4999, 4799, -1))


def test_streams_are_listed_without_their_text(serve):
    with httpx2.Client(base_url=serve(), timeout=PATIENCE) as web:
        for answer in (RIGHT, WRONG):
            web.post("/v1/check", json={"id": "private", "sources": [SOURCE], "answer": answer})
        reply = web.get("/v1/recent")
    assert [(row["status"], row["spans"]) for row in reply.json()] == [("flagged", 1), ("grounded", 0)]
    assert all(row["lag_ms"] is not None for row in reply.json())
    assert not any(word in reply.text for word in ("bridge", "opened", "private"))


def test_streams_that_came_only_through_kafka_are_listed(serve, silent, connection):
    def publish(topic, *values):
        for value in values:
            producer.send(topic, value if isinstance(value, bytes) else encode(value), b"a").get(PATIENCE)

    def rows():
        return [(r["stream"], r["status"], r["lag_ms"] is not None) for r in web.get("/v1/recent").json()]

    with (
        closing(KafkaProducer(**connection.client_options())) as producer,
        httpx2.Client(base_url=serve(silent, connection=connection), timeout=PATIENCE) as web,
    ):
        publish(
            connection.answers_topic,
            b"junk",
            Start(stream="a", seq=0, sources=[SOURCE]),
            Delta("a", 1, RIGHT),
        )
        assert rows() == [("a", "streaming", False)]
        publish(connection.answers_topic, End("a", 2))
        publish(connection.verdicts_topic, verdict(0, 0, 20), Done("a", 1, "grounded", 0.1, 20, None))
        eventually(lambda: rows() == [("a", "grounded", True)])
