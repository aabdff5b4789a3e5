"""Chunking and neighbours do not matter, with every detector running."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.rigs.tiny import tiny_bundle
from groundwire.detectors.bundle.profiles import BaseModel
from groundwire.streaming.events import Verdict
from tests.support.streams import assert_same, check, events_for, exact_engine, run


@pytest.fixture(scope="module", params=["whole", "sliding", "observer"])
def engine(request, tiny, tmp_path_factory):
    overrides = {
        "whole": {},
        "sliding": {"answer_window": 40, "source_tokens": 150},
        "observer": {"observer": BaseModel(tiny.manifest.profile.analyzer.name)},
    }[request.param]
    return exact_engine(tiny_bundle(tmp_path_factory.mktemp("bundle"), **overrides), step_tokens=200)


@settings(max_examples=12)
@given(data=st.data())
def test_any_cutting_and_any_neighbours_give_the_same_verdicts(engine, cases, data):
    chosen = data.draw(st.lists(st.sampled_from(list(cases.values())), min_size=1, max_size=4))
    options = {"policy": data.draw(st.sampled_from(["flag", "block"])), "word_scores": True}
    streams = [
        events_for(case, data.draw(st.sets(st.integers(0, 300), max_size=30)), **options) for case in chosen
    ]
    together = run(engine, *streams, seed=data.draw(st.integers()), step_share=data.draw(st.floats(0, 1)))
    for case, events in zip(chosen, together, strict=True):
        assert_same(events, run(engine, events_for(case, **options))[0])


def test_fifty_interleaved_streams_get_what_they_would_alone_and_leave_no_memory(engine, cases):
    alone = [run(engine, events_for(case))[0] for case in cases.values()]
    assert {events[-1].status for events in alone} >= {"flagged", "unverified"}
    fifty = [number % len(cases) for number in range(50)]
    streams = [events_for(list(cases.values())[number], range(0, 400, 7)) for number in fifty]
    for number, events in zip(fifty, run(engine, *streams, step_share=0.03), strict=True):
        assert_same(events, alone[number])
    analyzer = engine.detector.analyzer
    analyzer.sources.evict()
    assert (analyzer.pool.used, engine.detector.cache_use) == (0, 0)


def test_verdicts_come_before_the_answer_ends_and_tile_it(engine, cases):
    case = cases["router_reset_list"]
    *events, end = events_for(case, range(0, 400, 4))
    (early,) = run(engine, events)
    (late,) = run(engine, [end])
    verdicts = [event for event in early + late if isinstance(event, Verdict)]
    assert sum(isinstance(event, Verdict) for event in early) == len(verdicts) - 1 == 5
    assert [verdict.start for verdict in verdicts] == [0, *(verdict.end for verdict in verdicts[:-1])]
    assert verdicts[-1].release == len(case["answer"])


@settings(max_examples=25)
@given(
    answer=st.text(max_size=80),
    source=st.text(max_size=80),
    offsets=st.sampled_from(["chars", "utf8", "utf16"]),
)
def test_any_text_gets_a_result_whose_offsets_slice_to_its_spans(engine, answer, source, offsets):
    source = f"The {source} is open."
    result = check(
        engine, {"answer": f"It is red in the {answer}", "sources": [source]}, offsets=offsets, threshold=1e-9
    )
    codec, width = {"chars": ("utf-32-le", 4), "utf8": ("utf-8", 1), "utf16": ("utf-16-le", 2)}[offsets]

    def cut(text, place):
        return text.encode(codec)[width * place.start : width * place.end].decode(codec)

    assert result.spans or result.reason == "unsupported_language"
    for span in result.spans:
        assert cut(f"It is red in the {answer}", span) == span.text
        assert all(cut(source, evidence) == evidence.text for evidence in span.evidence)


def test_a_row_of_symbols_under_named_days_is_judged(engine):
    answer = "It is open on these days.\n\n| Mon | Tue |\n|---|---|\n| 🟢 | 🔴 |\n"
    result = check(engine, {"answer": answer, "sources": ["The pool is open on Mondays."]})
    assert (result.reason, result.release) == (None, len(answer))


def test_streams_wait_their_turn_when_the_cache_is_small(tiny, cases):
    roomy, tight = exact_engine(tiny), exact_engine(tiny, cache_bytes=2_400_000)
    chosen = list(cases.values())[:5]
    for case, events in zip(chosen, run(tight, *map(events_for, chosen)), strict=True):
        assert_same(events, run(roomy, events_for(case))[0])
