"""Each bad record ends only its own stream or is rejected, and a replay adds nothing."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from benchmarks.rigs.scripted import ScriptedDetector
from benchmarks.rigs.service import assert_sound
from benchmarks.rigs.worker import Rig, answer_events
from groundwire.streaming.events import Delta, End, Source, Start, Verdict
from groundwire.streaming.findings import Judgement
from groundwire.streaming.limits import MOST_ID_CHARS
from groundwire.streaming.log import ledger
from groundwire.streaming.log.interface import Commit

START, *DELTAS, END = answer_events("bad")


def beside_a_sound_stream(write):
    """The sound stream is open throughout, so the restart replays every record."""
    rig, sound = Rig(), answer_events("sound")
    rig.write(*sound[:2])
    write(rig)
    before = rig.run().get("bad")
    rejected = rig.rejected
    rig.restart()
    rig.write(*sound[2:])
    after = rig.run()
    assert rig.ending("sound") == ("flagged", None)
    assert after.get("bad") == before
    for events in after.values():
        assert_sound(events)
    return rig, rejected


@pytest.mark.parametrize(
    ("events", "ending"),
    [
        ([START, START, DELTAS[0], *DELTAS, DELTAS[1], END, END, DELTAS[0]], ("flagged", None)),
        ([START, DELTAS[0], *DELTAS[2:], END], ("unverified", "seq_gap")),
        ([replace(START, seq=3), *DELTAS, END], ("unverified", "seq_gap")),
        ([*DELTAS, END], ("unverified", "missing_start")),
        ([START, DELTAS[0], replace(START, question="Why?"), END], ("unverified", "second_start")),
        ([START, DELTAS[0], End("bad", 2, aborted=True)], ("unverified", "aborted")),
        ([replace(START, sources=[" "]), *DELTAS, END], ("unverified", "no_sources")),
        ([replace(START, sources=["x" * 1_000_001]), END], ("unverified", "sources_too_large")),
        ([START, Delta("bad", 1, "Yes " * 50_001)], ("unverified", "answer_too_long")),
    ],
)
def test_a_fault_in_a_stream(events, ending):
    rig, _ = beside_a_sound_stream(lambda rig: rig.write(*events))
    assert rig.ending("bad") == ending


@pytest.mark.parametrize(
    "value",
    [
        None,
        b"\xff\xfe secret",
        b'{"secret',
        b"[" * 200_000,
        b'{"type":"start","stream":"bad","seq":0,"sources":[{"id":1,"text":%s}]}'
        % (b"[" * 9999 + b"]" * 9999),
        b'{"type":"secret","stream":"bad","seq":2}',
        b'{"type":"delta","stream":"bad","seq":"secret","text":""}',
        b'{"type":"delta","stream":"bad","seq":%s,"text":""}' % (b"9" * 9999),
    ],
    ids=range(8),
)
def test_a_malformed_record_is_rejected_with_its_place_and_ends_its_keys_stream(value):
    def write(rig):
        rig.write(START, DELTAS[0])
        rig.write_bytes(b"bad", value)
        rig.write(*DELTAS[1:], END)

    rig, rejected = beside_a_sound_stream(write)
    assert rejected == [(4, "malformed_event")]
    assert "secret" not in rig.broker.rejected[0].detail
    assert rig.ending("bad") == ("unverified", "malformed_event")


@pytest.mark.parametrize("key", [None, b"sound", b"\xff"])
def test_a_wrong_key_touches_no_stream(key):
    _, rejected = beside_a_sound_stream(
        lambda rig: rig.write_bytes(key, b'{"type":"end","stream":"x","seq":2}')
    )
    assert rejected == [(2, "wrong_key")]


def test_a_stream_on_two_partitions_is_judged_on_the_first():
    rig = Rig(partitions=2)
    rig.write(START)
    rig.run()
    rig.write(START, partition=1)
    rig.run()
    rig.write(*DELTAS, END)
    assert_sound(rig.run()["bad"])
    assert rig.rejected == [(0, "wrong_partition")]


def test_a_reused_id_is_rejected_even_after_a_restart():
    rig = Rig()
    rig.write(START, *DELTAS, END)
    first = rig.run()
    rig.run(seconds=2)
    rig.restart()
    rig.run()
    rig.write(*answer_events("bad", "Another answer."))
    assert rig.run() == first
    assert rig.rejected == [(len(DELTAS) + 2, "reused_id")]


def test_a_tail_from_beyond_memory_gets_no_second_done(monkeypatch):
    monkeypatch.setattr(ledger, "_EARLIER_VERDICTS", 0)
    rig = Rig()
    rig.write(START, DELTAS[0])
    rig.run()
    for seconds in (200, 2, 2):
        before = rig.run(seconds)
    rig.restart()
    rig.write(*DELTAS[1:], END)
    assert rig.run() == before
    assert (rig.ending("bad"), rig.rejected) == (("unverified", "idle"), [(2, "missing_start")])


def test_a_verdict_too_large_for_a_record_loses_its_evidence_and_keeps_its_spans():
    rig = Rig()
    start = replace(START, sources=[Source("i" * MOST_ID_CHARS, f"It opened{' ' * 500_000}in 1932.")])
    rig.write(start, Delta("bad", 1, "In 1958 or 1958."), End("bad", 2))
    (verdict,) = (event for event in rig.run()["bad"] if isinstance(event, Verdict))
    assert [(span.text, span.evidence) for span in verdict.spans] == [("1958", [])] * 2


def test_a_span_across_a_huge_gap_still_fits_a_record():
    class WholeSentences(ScriptedDetector):
        def run(self, grants):
            return [(stream, self._widen(found)) for stream, found in super().run(grants)]

        def _widen(self, found):
            if not isinstance(found, Judgement):
                return found
            sentence = found.sentence
            spans = [
                replace(s, start=sentence.start, end=sentence.end, text=sentence.text) for s in found.spans
            ]
            return found._replace(spans=spans)

    rig = Rig(WholeSentences("1958"))
    gap = "\v" * 95_000  # six bytes each in JSON
    rig.write(START, Delta("bad", 1, "In" + gap), Delta("bad", 2, gap + "1958."), End("bad", 3))
    rig.run()
    assert rig.ending("bad") == ("flagged", None)
    assert max(len(record.value) for record in rig.broker.verdicts[0]) < 1_000_000


def test_commits_from_a_later_version_are_refused_and_an_operators_are_taken():
    rig = Rig()
    rig.write(*answer_events("skipped"), START, *DELTAS, END)
    rig.broker.commits[0] = Commit(len(DELTAS) + 2, "")
    rig.restart()
    assert rig.run().keys() == {"bad"}
    assert json.loads(rig.broker.commits[0].metadata)["groundwire"] == 1
    rig.broker.commits[0] = Commit(0, '{"groundwire":2}')
    rig.restart()
    with pytest.raises(ledger.UnknownCommitFormat, match="format 2"):
        rig.run()


_TEXT = st.text(st.characters(categories=["L", "N", "P", "Z", "Cc", "Cs"]), max_size=8)
_JSON = st.recursive(
    st.none() | st.integers() | st.floats() | _TEXT,
    lambda inner: st.lists(inner) | st.dictionaries(_TEXT, inner),
    max_leaves=4,
)
_EVENTS = st.fixed_dictionaries(
    {"type": st.sampled_from(["start", "delta", "end"]), "stream": st.just("bad"), "seq": st.integers(-1, 3)},
    optional={
        "text": _TEXT,
        "sources": st.lists(_TEXT | st.fixed_dictionaries({"id": _TEXT, "text": _JSON}), max_size=2),
        "offsets": st.sampled_from(["utf8", "utf16"]),
        "question": _JSON,
    },
)


@settings(max_examples=60)
@given(
    st.booleans(), st.lists(_EVENTS.map(lambda event: json.dumps(event).encode()) | st.binary(), max_size=5)
)
def test_no_record_stops_the_worker(started, values):
    def write(rig):
        rig.write(*[Start(stream="bad", seq=0, sources=["A text."], offsets="utf8")] * started)
        for value in values:
            rig.write_bytes(b"bad", value)
        rig.write(End("bad", 99))

    beside_a_sound_stream(write)
