import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.rigs.scripted import ScriptedDetector
from groundwire.streaming.client.gate import Gate
from groundwire.streaming.client.thinking import ThinkSplitter
from groundwire.streaming.engine.engine import Engine
from groundwire.streaming.events import Alert, Delta, Done, End, Start, Verdict
from groundwire.streaming.offsets import measure

SAFE = "Café 🌉\tis  open.\r\n日本語。 It costs 3.5 euros."
ANSWER = SAFE + " It opened in 1958. Come by!  "
THOUGHT = "\n<think>Was it 1958? </thin k> No.</think>"
UNITS = st.sampled_from(["chars", "utf16", "utf8"])


def open_gate(mode="hold_back", fail_open=False, sources=("It opened in 1932.",), **options):
    return Gate(Start(stream="s", seq=0, sources=list(sources), **options), mode, fail_open=fail_open)


def run(gate, writes, deliver=list):
    """Drives the real engine after each write."""
    engine, items = Engine(ScriptedDetector("1958")), []
    for write in [*writes, None]:
        if write is None:
            gate.end()
        else:
            gate.write(*write if isinstance(write, tuple) else (write,))
        for event in gate.take_events():
            engine.submit(event)
        for event in deliver(list(engine.drain())):
            gate.receive(event)
        items += gate.take_items()
    assert gate.finished
    assert [item.done is not None for item in items] == [False] * (len(items) - 1) + [True]
    return items


def shown(items):
    return "".join(item.text for item in items)


def cuttings(text):
    """As JavaScript cuts a string: also between the halves of a surrogate pair."""
    units = "".join(map(chr, memoryview(text.encode("utf-16-le")).cast("H")))
    cuts = st.lists(st.integers(0, len(units))).map(sorted)
    return cuts.map(lambda at: [units[a:b] for a, b in zip([0, *at], [*at, len(units)], strict=True)])


def verdict(seq, start, end):
    return Verdict("s", seq, start, end, end, 0.1, "m", [], [])


@given(cuttings(THOUGHT + ANSWER), UNITS, st.sampled_from(["hold_back", "pass_through"]))
def test_any_cutting_gives_back_the_text_and_the_same_verdicts(deltas, unit, mode):
    items = run(open_gate(mode, offsets=unit), deltas)
    whole = run(open_gate(offsets=unit), [ANSWER])
    assert shown(items) == ANSWER
    assert "".join(item.thinking for item in items) == THOUGHT
    assert [i.verdict for i in items if i.verdict] == [i.verdict for i in whole if i.verdict]
    assert (items[-1].done.status, items[-1].retract_from) == ("flagged", None)


@given(cuttings(ANSWER), UNITS)
def test_nothing_of_a_blocked_sentence_comes_out_as_text_or_in_a_chunk(deltas, unit):
    items = run(open_gate(policy="block", offsets=unit), [(text, {"content": text}) for text in deltas])
    assert shown(items) == SAFE
    carried = "".join(item.chunk["content"] for item in items if item.chunk)
    assert SAFE.encode("utf-16-le").startswith(carried.encode("utf-16-le", "surrogatepass"))
    assert (items[-1].done.status, items[-1].retract_from) == ("blocked", None)


@given(cuttings(ANSWER), UNITS)
def test_pass_through_retracts_a_blocked_sentence(deltas, unit):
    items = run(open_gate("pass_through", policy="block", offsets=unit), deltas)
    assert shown(items).startswith(SAFE + " It opened in 1958.")
    assert items[-1].retract_from == measure(SAFE, unit)


@given(cuttings(ANSWER), st.randoms())
def test_repeated_and_reordered_events_change_nothing(deltas, random):
    history = []

    def replay(events):
        history.extend(events)
        return random.sample(history * 2, 2 * len(history))

    items = run(open_gate(), deltas, replay)
    assert [item for item in items if not item.alert] == [i for i in run(open_gate(), deltas) if not i.alert]
    assert sum(item.alert is not None for item in items) <= 1


def test_each_sentence_comes_with_its_verdict():
    items = run(open_gate(), ["Hello. It opened in 19", "58. Bye."])
    pairs = [(item.text, [span.text for span in item.spans]) for item in items if item.verdict]
    assert pairs == [("Hello.", []), (" It opened in 1958.", ["1958"]), (" Bye.", [])]


def test_a_lost_verdict_releases_nothing_after_it():
    gate = open_gate()
    gate.write("One. Two. Three")
    assert not gate.receive(verdict(1, 4, 9))
    assert not gate.receive(Done("s", 2, "grounded", 0.1, 9, None))
    assert gate.take_items() == []
    assert gate.awaiting


def test_a_superseded_alert_is_dropped():
    gate = open_gate()
    gate.write("One. Two")
    gate.receive(verdict(0, 0, 4))
    assert not gate.receive(Alert("s", 0, 3, 0.9))
    assert gate.receive(Alert("s", 5, 8, 0.9))


def test_no_verdict_is_owed_in_mid_sentence():
    gate = open_gate()
    gate.write("It opened in")
    assert not gate.awaiting
    gate.write(" 1932. It")
    assert gate.awaiting
    gate.receive(verdict(0, 0, 18))
    assert not gate.awaiting
    gate.end()
    assert gate.awaiting


def test_unscored_chunks_keep_their_place():
    items = run(open_gate(), [("", "role"), "Let me look.", ("", "tool call"), ("", "usage")])
    assert [item.text or item.chunk for item in items[:-1]] == ["role", "Let me look.", "tool call", "usage"]


def test_tool_calls_pass_without_sources_but_text_does_not():
    items = run(open_gate(sources=[]), [("", "call 1"), ("", "call 2"), "It opened.", ("", "call 3")])
    assert [item.text or item.chunk for item in items[:-1]] == ["call 1", "call 2"]
    assert items[-1].done.reason == "no_sources"


@pytest.mark.parametrize("mode", ["hold_back", "pass_through"])
def test_failing_open_shows_unverified_text_but_never_blocked_text(mode):
    items = run(open_gate(mode, fail_open=True, sources=[]), ["It opened. ", "In 1958."])
    assert shown(items) == "It opened. In 1958."
    assert (items[-1].done.status, items[-1].done.release, items[-1].retract_from) == ("unverified", 0, None)
    items = run(open_gate(mode, fail_open=True, policy="block"), ["Hello. In 1958. A", "nd more."])
    assert shown(items)[: items[-1].retract_from] == "Hello."


def test_a_blocked_sentence_stays_blocked_when_its_done_never_comes():
    gate = open_gate(fail_open=True, policy="block")
    engine = Engine(ScriptedDetector("1958"))
    gate.write("Hello. In 1958. And more.")
    gate.end()
    for event in gate.take_events():
        engine.submit(event)
    for event in list(engine.drain())[:-1]:
        gate.receive(event)
    gate.give_up("timeout")
    items = gate.take_items()
    assert (shown(items), items[-1].done.status) == ("Hello.", "blocked")


def test_a_stream_given_up_on_is_aborted_so_that_the_service_cannot_call_its_stub_grounded():
    gate = open_gate(fail_open=True)
    gate.write("Sent.")
    gate.give_up("timeout")
    gate.write(" Not sent.")
    gate.end()
    assert gate.take_events()[1:] == [Delta("s", 1, "Sent."), End("s", 2, aborted=True)]


@pytest.mark.parametrize("mode", ["hold_back", "pass_through"])
def test_a_think_block_that_never_closes_is_unverified(mode):
    items = run(open_gate(mode), ["<thi", "nk>Hmm. It opened in 1958.</think"])
    assert (shown(items), items[-1].done.status, items[-1].done.reason) == ("", "unverified", "aborted")


def test_an_empty_answer_is_grounded():
    assert [item.done.status for item in run(open_gate(), [""])] == ["grounded"]


@pytest.mark.parametrize(
    ("text", "thinking"),
    [
        ("<think></think>Hi", "<think></think>"),
        ("<think>never closed", "<think>never closed"),
        ("Hi <think>1958</think>", ""),
        ("<think>a</think><think>1958</think>", "<think>a</think>"),
        ("<thinker>", ""),
        ("  <thi", ""),
        (" " * 65 + "<think>a</think>", ""),
    ],
)
@pytest.mark.parametrize("size", [1, 3, 100])
def test_only_a_leading_think_block_is_set_aside(text, thinking, size):
    splitter = ThinkSplitter()
    parts = [splitter.feed(text[at : at + size]) for at in range(0, len(text), size)]
    parts.append(splitter.feed("", last=True))
    assert ["".join(own) for own in zip(*parts, strict=True)] == [thinking, text.removeprefix(thinking)]
