from contextlib import closing

import httpx2
import pytest
from kafka import KafkaProducer
from websockets.sync.client import connect

from groundwire.services.http.live import topics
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


def test_an_id_is_found_beyond_the_newest():
    recent = RecentStreams()
    for number in range(1000):
        recent.saw(Start(stream=f"s{number}", seq=0, caller_id=f"Ticket-{number:03}"), number)
    assert [[row.stream for row in recent.rows(0, find=own)] for own in ("ticket-007", "s999")] == [
        ["s7"],
        ["s999"],
    ]


def test_many_starts_that_are_read_before_their_verdicts_keep_their_ids():
    recent = RecentStreams()
    with recent.catching_up():
        for number in range(6000):
            recent.saw(Start(stream=str(number), seq=0, caller_id="own", tenant_name="bank"), number)
        for number in range(6000):
            recent.saw(Done(str(number), 0, "grounded", 0, 0, None), number)
    assert [(row.id, row.status) for row in recent.rows(0, "bank")] == [("own", "grounded")] * 200
    assert not recent.rows(0, find="3999")


def test_streams_are_listed_with_their_ids_and_spans_and_without_their_text(serve):
    with httpx2.Client(base_url=serve(), timeout=PATIENCE) as web:
        for number, answer in enumerate((RIGHT, WRONG)):
            record = {
                "id": f"ticket-{number}",
                "sources": [{"id": "doc-7", "text": SOURCE}],
                "answer": answer,
            }
            web.post("/v1/check", json=record)
        reply = web.get("/v1/recent")
    rows = reply.json()
    assert [(row["id"], row["status"]) for row in rows] == [("ticket-1", "flagged"), ("ticket-0", "grounded")]
    assert [(f["label"], f["start"], f["end"], f["sources"]) for f in rows[0]["flags"]] == [
        ("contradicted", 13, 17, ["doc-7"])
    ]
    assert all(row["lag_ms"] is not None for row in rows)
    assert not any(word in reply.text for word in ("bridge", "opened", '"1958'))


def test_a_stream_that_its_caller_gave_up_on_does_not_stay_streaming(serve, silent):
    url = serve(silent, verdict_seconds=0.05)
    with httpx2.Client(base_url=url, timeout=PATIENCE) as web:
        assert web.post("/v1/check", json={"sources": [SOURCE], "answer": RIGHT}).status_code == 504
        with connect(url.replace("http", "ws") + "/v1/streams") as socket:
            socket.send(encode(Start(stream="left", seq=0, sources=[SOURCE])))
            eventually(lambda: web.get("/v1/recent?find=left").json())
        eventually(lambda: [row["status"] for row in web.get("/v1/recent").json()] == ["unverified"] * 2)


@pytest.fixture
def publish(connection):
    def send(topic, *values):
        for value in values:
            producer.send(topic, value if isinstance(value, bytes) else encode(value), b"a").get(PATIENCE)

    with closing(KafkaProducer(**connection.client_options())) as producer:
        yield send


@pytest.fixture
def rows(serve, silent, connection):
    with httpx2.Client(base_url=serve(silent, connection=connection), timeout=PATIENCE) as web:
        yield lambda: [
            (r["stream"], r["status"], r["lag_ms"] is not None) for r in web.get("/v1/recent").json()
        ]


def test_streams_that_came_only_through_kafka_are_listed(connection, publish, rows):
    publish(
        connection.answers_topic, b"junk", Start(stream="a", seq=0, sources=[SOURCE]), Delta("a", 1, RIGHT)
    )
    assert rows() == [("a", "streaming", False)]
    publish(connection.answers_topic, End("a", 2))
    publish(connection.verdicts_topic, verdict(0, 0, 20), Done("a", 1, "grounded", 0.1, 20, None))
    eventually(lambda: rows() == [("a", "grounded", True)])


def test_a_stream_whose_done_was_passed_over_does_not_stay_streaming(connection, publish, rows, monkeypatch):
    monkeypatch.setattr(topics, "_RECORDS_PER_TOPIC", 4)
    monkeypatch.setattr(topics, "_FRESH_SECONDS", 0)
    publish(connection.answers_topic, Start(stream="a", seq=0), Start(stream="ended", seq=0))
    assert [status for _, status, _ in rows()] == ["streaming"] * 2
    others = [Done("other", 0, "grounded", 0.1, 0, None)] * 9
    publish(connection.verdicts_topic, Done("ended", 0, "blocked", 0.9, 0, None), *others)
    publish(connection.answers_topic, Delta("ended", 1, "Its producer has not heard yet."))
    assert rows() == [("other", "grounded", False)]
    publish(connection.verdicts_topic, verdict(0, 0, 20))
    assert ("a", "streaming", False) in rows()
