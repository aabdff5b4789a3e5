from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.rigs.scripted import ScriptedDetector
from groundwire.services.review.transcripts import Transcripts
from groundwire.streaming.engine.engine import Engine
from groundwire.streaming.files.records import Record, record_events
from groundwire.streaming.limits import Limits

WORDS = st.lists(st.sampled_from(["1958", "café", "🌉", "Bridge.", "\n"]), max_size=12).map(" ".join)


def transcribe(record, sample=1.0, limits=None, copies=1, **options):
    ended, limits = [], limits or Limits()
    transcripts, engine = Transcripts(ended.append, sample, limits), Engine(ScriptedDetector("1958"), limits)
    inbound = list(record_events(record, "a", **options))
    for event in inbound:
        engine.submit(event)
    for event in [*inbound, *engine.drain()]:
        for _ in range(copies):
            transcripts.saw(event, 0)
    assert transcripts.oldest is None
    return ended


@settings(max_examples=60)
@given(WORDS, WORDS, st.sampled_from(["chars", "utf16", "utf8"]), st.integers(1, 9), st.integers(1, 2))
def test_offsets_count_in_code_points_however_the_stream_came(answer, source, unit, chunk, copies):
    record = Record(id="own", sources=[f"\u2003 {source} end."], answer=f"{answer} 1958")
    (kept,) = transcribe(record, offsets=unit, chunk=chunk, copies=copies)
    assert kept.record == record
    assert [record.answer[span.start : span.end] for span in kept.spans] == ["1958"] * (
        answer.count("1958") + 1
    )
    (found,) = kept.spans[-1].evidence
    assert record.sources[0][found.start : found.end] == found.text


def test_a_blocked_answer_is_kept_as_far_as_it_was_judged():
    record = Record(sources=["A source."], answer="It is long. It opened in 1958. Nobody judged this.")
    (kept,) = transcribe(record, policy="block")
    assert (kept.status, kept.record.answer.strip()) == ("blocked", "It is long. It opened in 1958.")


def test_only_grounded_streams_are_sampled():
    outcomes = [(["A source."], "Right."), (["A source."], "In 1958."), ([""], "Unchecked.")]
    ended = [own for texts, answer in outcomes for own in transcribe(Record(sources=texts, answer=answer), 0)]
    assert [(own.status, own.weight) for own in ended] == [("flagged", 1), ("unverified", 1)]
    assert not transcribe(Record(sources=["A source."], answer=" "), 1)


def test_text_past_the_limits_is_not_kept():
    limits = Limits(source_chars=20, answer_chars=10)
    (long_source,) = transcribe(Record(sources=["word " * 9], answer="Yes."), limits=limits)
    (long_answer,) = transcribe(Record(sources=["A source."], answer="word " * 9), limits=limits, chunk=3)
    assert (long_source.reason, long_source.record.sources) == ("sources_too_large", [])
    assert (long_answer.reason, long_answer.record.answer) == ("answer_too_long", "word word ")
