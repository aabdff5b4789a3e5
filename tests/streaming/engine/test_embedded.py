from queue import SimpleQueue

import pytest

from benchmarks.rigs.scripted import ScriptedAnswer, ScriptedDetector
from groundwire import Guard, TransportError
from groundwire.streaming.client.client import Client
from groundwire.streaming.engine.embedded import EmbeddedTransport
from groundwire.streaming.engine.engine import Engine
from groundwire.streaming.events import Start
from groundwire.streaming.limits import Limits

SOURCES = ["The bridge opened in 1932."]


@pytest.mark.parametrize(("admitted", "reason"), [(True, "idle"), (False, "overloaded")])
def test_time_limits_end_a_stream_with_no_further_input(monkeypatch, admitted, reason):
    monkeypatch.setattr(ScriptedAnswer, "admitted", admitted)
    limits = Limits(idle_seconds=0.01) if admitted else Limits(overload_seconds=0.01)
    transport, heard = EmbeddedTransport(Engine(ScriptedDetector(), limits)), SimpleQueue()
    transport.listen("s", heard.put)
    transport.send(Start(stream="s", seq=0, sources=SOURCES))
    assert heard.get(timeout=60).reason == reason
    transport.close()


def test_a_forgotten_stream_is_freed(transport, client):
    transport.send(Start(stream="s", seq=0, sources=SOURCES))
    transport.forget("s")
    client.check("Hello.", SOURCES)
    assert transport.engine.open_streams == 0


def test_a_listener_that_raises_harms_no_other_stream(transport, client):
    transport.listen("s", lambda event: 1 / 0)
    transport.send(Start(stream="s", seq=0, sources=[]))
    assert client.check("Hello.", SOURCES).status == "grounded"


def test_an_engine_that_stops_is_an_error_and_not_a_hang(transport, monkeypatch):
    monkeypatch.setattr(transport.engine, "step", lambda: 1 / 0)
    with pytest.raises(TransportError, match="the engine stopped on ZeroDivisionError"):
        Client(transport).check("Hello.", SOURCES)


def test_the_shipped_bundle_blocks_a_wrong_number_that_is_cut_in_two():
    sources = ["The Ellwick footbridge opened in 1932. It is 210 metres long and crosses the River Senn."]
    deltas = ["The footbridge crosses the River Senn. It opened in 19", "58. It is 210 metres long."]
    with Guard() as guard:
        items = list(guard.stream(deltas, sources=sources, question="When did it open?", policy="block"))
    assert "".join(item.text for item in items) == "The footbridge crosses the River Senn."
    assert ["1958" in span.text for item in items for span in item.spans] == [True]
