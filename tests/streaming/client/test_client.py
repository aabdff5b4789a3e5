import asyncio
import itertools
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, nullcontext
from threading import Event

import pytest

from groundwire import EventTooLarge, ProviderError, TransportError, VerdictTimeout
from groundwire.streaming.client.client import Client
from groundwire.streaming.events import End

SOURCES = ["The bridge opened in 1932."]
WAIT = 60


class Silent:
    """A transport with no service behind it."""

    def __init__(self):
        self.sent, self.listeners = [], {}
        self.send, self.listen, self.forget = self.sent.append, self.listeners.__setitem__, self.listeners.pop


@pytest.fixture(params=["stream", "astream", "astream of a plain iterator"])
def drive(request):
    """Calls `each` with the items of a guarded stream, until it returns "leave"."""

    async def in_thread(deltas):
        deltas = iter(deltas)
        while (delta := await asyncio.to_thread(next, deltas, None)) is not None:
            yield delta

    async def run_async(items, each):
        async with aclosing(items):
            async for item in items:
                if each(item) == "leave":
                    break

    def run(client, deltas, each, **options):
        if request.param == "stream":
            for item in client.stream(deltas, SOURCES, **options):
                if each(item) == "leave":
                    break
        else:
            deltas = in_thread(deltas) if request.param == "astream" else deltas
            asyncio.run(run_async(client.astream(deltas, SOURCES, **options), each))

    return run


def shown(items):
    return "".join(item.text for item in items)


def test_a_sentence_is_released_while_the_llm_is_silent(client, drive):
    released, items = Event(), []

    def deltas():
        yield "It is a bridge. It"
        assert released.wait(WAIT)
        yield " opened in 1958."

    drive(client, deltas(), lambda item: (items.append(item), item.text and released.set()))
    assert [item.text for item in items if item.text] == ["It is a bridge.", " It opened in 1958."]
    assert items[-1].done.status == "flagged"


def test_pass_through_yields_before_any_verdict(drive):
    items = []
    drive(Client(Silent()), ["It op"], lambda item: items.append(item) or "leave", mode="pass_through")
    assert shown(items) == "It op"


def test_blocking_closes_the_llm_stream(client):
    closed = Event()

    def deltas():
        try:
            yield "Hello. It opened in 1958."
            while True:
                time.sleep(0.01)
                yield " And so on."
        finally:
            closed.set()

    source = deltas()
    items = list(client.stream(source, SOURCES, policy="block"))
    assert (shown(items), items[-1].done.status) == ("Hello.", "blocked")
    assert closed.wait(WAIT)


def test_leaving_an_async_stream_cancels_a_stalled_llm(client):
    closed = []

    async def deltas():
        try:
            yield "Hello. It"
            await asyncio.Event().wait()
        finally:
            closed.append(True)

    async def read_one():
        async with aclosing(client.astream(deltas(), SOURCES)) as items:
            assert (await anext(items)).text == "Hello."
        assert closed

    asyncio.run(read_one())


def test_leaving_ends_the_stream(drive):
    transport = Silent()
    slow = (time.sleep(0.01) or "word " for _ in itertools.count())
    drive(Client(transport), slow, lambda item: "leave", mode="pass_through", id_prefix="chat-7/")
    assert transport.sent[-1] == End(transport.sent[0].stream, len(transport.sent) - 1, aborted=True)
    assert transport.sent[0].stream.startswith("chat-7/")
    assert not transport.listeners


@pytest.mark.parametrize("fail_open", [False, True])
@pytest.mark.parametrize("whole", [False, True])
def test_a_delta_that_is_too_large_aborts_its_stream(whole, fail_open):
    def send(event):
        if len(getattr(event, "text", "")) > 10:
            raise EventTooLarge
        transport.sent.append(event)

    transport, answer = Silent(), "It opened in 1932."
    transport.send = send
    client = Client(transport, timeout=WAIT, fail_open=fail_open)
    with nullcontext() if fail_open else pytest.raises(EventTooLarge):
        last = client.check(answer, SOURCES) if whole else list(client.stream([answer], SOURCES))[-1].done
        assert (last.status, last.reason) == ("unverified", "event_too_large")
    assert transport.sent[1:] == [End(transport.sent[0].stream, 1, aborted=True)]


def test_long_reasoning_keeps_the_stream_from_going_idle(monkeypatch):
    monkeypatch.setattr("groundwire.streaming.client.session._KEEP_ALIVE_SECONDS", 0)
    client = Client(transport := Silent(), timeout=0.05, fail_open=True)
    list(client.stream(["<think>Hmm", ", hmm", "</think>Hello"], SOURCES))
    assert [(event.seq, event.text) for event in transport.sent[1:-1]] == [(1, ""), (2, ""), (3, "Hello")]


def test_the_llms_error_is_raised_after_its_complete_sentences(client, drive):
    def deltas():
        yield "It is a bridge. It opened in 19"
        raise ConnectionError("reset")

    items = []
    with pytest.raises(ConnectionError, match="reset"):
        drive(client, deltas(), items.append)
    assert (shown(items), items[-1].done.reason) == ("It is a bridge.", "aborted")


@pytest.mark.parametrize("chunk", [b"bytes", 7, {"text": "Hi."}, {"type": "text", "text": "Hi."}, object()])
def test_an_unknown_format_never_passes_as_checked(transport, chunk):
    items = []
    with pytest.raises(ProviderError, match="cannot find the answer text"):
        items.extend(Client(transport, fail_open=True).stream([chunk], SOURCES))
    assert [item.done.status for item in items] == ["unverified"]


@pytest.mark.parametrize(
    ("mode", "text", "retract"), [("hold_back", "", None), ("pass_through", "Hi. Yo", 0)]
)
def test_it_fails_closed_when_verdicts_stop(drive, mode, text, retract):
    items = []
    with pytest.raises(VerdictTimeout, match=r"no verdict .* in 0\.05 s"):
        drive(Client(Silent(), timeout=0.05), ["Hi. Yo"], items.append, mode=mode)
    assert (shown(items), items[-1].done.reason, items[-1].retract_from) == (text, "timeout", retract)


def test_it_fails_open_when_asked_to(drive):
    client, items = Client(Silent(), timeout=0.05, fail_open=True), []
    drive(client, ["Hi. It opened", " in 1958."], items.append)
    assert (shown(items), items[-1].done.status) == ("Hi. It opened in 1958.", "unverified")
    assert client.check("Hi.", SOURCES).reason == "timeout"


def test_a_check_times_out():
    client = Client(transport := Silent(), timeout=0.05)
    with pytest.raises(VerdictTimeout):
        client.check("Hi.", SOURCES)
    with pytest.raises(VerdictTimeout):
        asyncio.run(client.acheck("Hi.", SOURCES))
    assert not transport.listeners


def test_fifty_streams_share_one_client(client):
    def guarded(number):
        answer = f"Stream {number} is here. It opened in {1958 - number % 2}."
        items = list(client.stream(list(answer), SOURCES))
        assert shown(items) == answer
        return items[-1].done.status

    with ThreadPoolExecutor(50) as pool:
        assert list(pool.map(guarded, range(50))) == ["flagged", "grounded"] * 25


def test_check_many_keeps_order_and_reads_no_further_than_it_must(client):
    read = []
    records = (
        read.append(n) or {"id": n, "sources": SOURCES, "answer": "Word. " * (1 + n % 3 * 50)}
        for n in itertools.count()
    )
    results = client.check_many(records, in_flight=4)
    assert [result.id for result in itertools.islice(results, 20)] == list(range(20))
    assert len(read) <= 23


def test_closing_the_guard_fails_its_open_streams_and_refuses_new_ones(client):
    stall = Event()
    items = client.stream(itertools.chain(["Hello. It"], iter(stall.wait, True)), SOURCES)
    assert next(items).text == "Hello."
    client.close()
    with pytest.raises(TransportError, match="closed"):
        list(items)
    with pytest.raises(TransportError, match="closed"):
        client.check("Hi.", SOURCES)
    stall.set()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"policy": "blocks"}, "policy"),
        ({"polcy": "block"}, "polcy"),
        ({"threshold": 2}, "threshold"),
        ({"mode": "hold"}, "hold_back"),
        ({"sources": [7]}, r"sources\[0\]"),
        ({"sources": None}, "sources"),
        ({"deltas": 7}, "not a stream"),
    ],
)
def test_a_wrong_call_is_refused_at_once(client, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        client.stream(**{"deltas": ["Hi."], "sources": SOURCES, **options})


def test_importing_loads_neither_torch_nor_ray():
    code = "from groundwire import *; import sys; assert not {'torch', 'ray'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)
