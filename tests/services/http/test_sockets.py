import asyncio
import json
from itertools import zip_longest

import pytest
from starlette.websockets import WebSocket
from websockets.exceptions import ConnectionClosedError
from websockets.sync.client import connect

from groundwire.services.http.bounded_sockets import BoundedSockets
from groundwire.services.http.callers import Caller, Callers
from groundwire.services.http.sockets import MOST_OPEN_STREAMS, StreamsSocket
from groundwire.services.settings import Settings
from groundwire.services.tenants import OPERATOR
from groundwire.streaming.events import Done, End, Verdict
from tests.support.http import AFTER, PATIENCE, RIGHT, SOURCE, WRONG, eventually


def dial(url):
    return connect(url.replace("http", "ws") + "/v1/streams", max_queue=None)


def events(stream, *deltas, **options):
    fields = [
        {"type": "start", "sources": [SOURCE], **options},
        *({"type": "delta", "text": text} for text in deltas),
        {"type": "end"},
    ]
    return [json.dumps({"stream": stream, "seq": seq, **own}) for seq, own in enumerate(fields)]


def exchange(socket, messages, dones=1):
    for message in messages:
        socket.send(message)
    heard = []
    while dones:
        heard.append(json.loads(socket.recv(PATIENCE)))
        dones -= heard[-1]["type"] == "done"
    return heard


def test_a_stream_gets_its_events_under_its_own_id(url):
    with dial(url) as socket:
        heard = exchange(socket, events("a1", "\ud83c", "\udf09 It opened in 19", "58.", offsets="utf16"))
    assert [(event["type"], event["stream"]) for event in heard] == [
        (t, "a1") for t in ("alert", "verdict", "done")
    ]
    assert [(span["start"], span["text"]) for span in heard[1]["spans"]] == [(16, "1958")]


def test_fifty_interleaved_streams_get_what_each_would_alone(url):
    streams = [
        events(str(n), *(RIGHT * (n % 3) + WRONG * (n % 2) + AFTER).partition("19")) for n in range(50)
    ]
    with dial(url) as socket:
        together = exchange(socket, [m for turn in zip_longest(*streams) for m in turn], dones=50)
        for name, messages in enumerate(streams):  # an id can be used again after its `done`
            assert [event for event in together if event["stream"] == str(name)] == exchange(socket, messages)


def test_callers_cannot_reach_each_others_streams(url, serve, silent):
    own = events("same", AFTER)
    with dial(url) as first, dial(url) as second:
        first.send(own[0])
        assert exchange(second, events("same", WRONG)[1:])[-1]["reason"] == "missing_start"
        assert exchange(second, events("same", WRONG))[-1]["status"] == "flagged"
        assert [event.get("status") for event in exchange(first, own[1:])] == [None, "grounded"]
    with dial(serve(silent)) as socket:
        socket.send(own[0])
        assert eventually(lambda: silent.sent)[0].stream != "same"


def test_a_blocked_streams_tail_gets_no_second_done(url):
    messages = events("b", WRONG + AFTER, AFTER, policy="block")
    with dial(url) as socket:
        assert exchange(socket, messages[:2])[-1]["status"] == "blocked"
        assert {event["stream"] for event in exchange(socket, messages[2:] + events("c", RIGHT))} == {"c"}


def test_a_bad_message_costs_only_its_own_stream(url):
    good, bad = events("good", RIGHT), '{"type":"delta","stream":"bad","seq":1,"text":5}'
    with dial(url) as socket:
        heard = exchange(socket, [good[0], events("bad")[0], "nonsense", b"\xff", bad, *good[1:]], dones=2)
    assert [event["stream"] for event in heard if event["type"] == "error"] == [None, None, "bad"]
    ends = {event["stream"]: (event["status"], event["reason"]) for event in heard if event["type"] == "done"}
    assert ends == {"bad": ("unverified", "malformed_event"), "good": ("grounded", None)}


def test_limits_on_size_and_open_streams(serve, silent):
    with dial(serve(silent, body_bytes=200)) as socket:
        (done,) = exchange(socket, [events(str(n))[0] for n in range(MOST_OPEN_STREAMS + 1)])
        assert (done["stream"], done["reason"]) == (str(MOST_OPEN_STREAMS), "overloaded")
        socket.send("x" * 201)
        with pytest.raises(ConnectionClosedError, match="1009"):
            socket.recv(PATIENCE)


@pytest.mark.parametrize(("reads", "close_codes"), [(True, []), (False, [1008])])
def test_a_caller_that_sends_and_never_reads_is_closed(silent, monkeypatch, reads, close_codes):
    monkeypatch.setattr("groundwire.services.http.bounded_sockets.MOST_UNSENT_BYTES", 1000)
    messages = [{"type": "websocket.receive", "text": text} for text in events("a")[:1] + ["nonsense"] * 100]
    inbox = iter([{"type": "websocket.connect"}, *messages, {"type": "websocket.disconnect"}])
    sent, has_sent_all = [], asyncio.Event()

    async def receive():
        for _ in range(5):  # the service's turns
            await asyncio.sleep(0)
        if (message := next(inbox))["type"] == "websocket.disconnect":
            has_sent_all.set()
        return message

    async def send(message):
        sent.append(message)
        if message["type"] == "websocket.send" and not reads:
            await has_sent_all.wait()

    async def app(*connection):
        caller = Caller(Callers(silent, Settings()), OPERATOR)
        await StreamsSocket(WebSocket(*connection), caller, Settings(), asyncio.Event()).run()

    asyncio.run(BoundedSockets(app)({"type": "websocket"}, receive, send))
    assert [message["code"] for message in sent if "code" in message] == close_codes
    assert (len(sent) > 90) == reads
    assert silent.sent[-1] == End(silent.sent[0].stream, 1, aborted=True)


def test_leaving_aborts_open_streams(serve, silent):
    with dial(serve(silent)) as socket:
        for message in events("a", RIGHT)[:2]:
            socket.send(message)
    eventually(lambda: len(silent.sent) == 3 and not silent.listeners)
    assert silent.sent[-1] == End(silent.sent[0].stream, 2, aborted=True)


def test_repeats_are_dropped_and_silence_ends_unverified(serve, silent):
    start, *rest = events("a", RIGHT, AFTER)
    with dial(serve(silent, verdict_seconds=0.05)) as socket:
        socket.send(start)
        ((stream, listener),) = eventually(lambda: list(silent.listeners.items()))
        for _ in range(2):
            listener(Verdict(stream, 0, 0, 20, 20, 0.1, "m", [], []))
        verdict, done = exchange(socket, rest)
        listener(Done(stream, 1, "grounded", 0.1, 20, None))
    assert verdict["seq"] == 0
    assert (done["seq"], done["status"], done["reason"], done["release"]) == (1, "unverified", "timeout", 20)
