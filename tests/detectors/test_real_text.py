"""The shipped bundle, on the kinds of input that break guardrails."""

import random

import pytest

from groundwire.detectors.bundle.bundle import Bundle
from groundwire.detectors.detector import load_detector
from groundwire.detectors.nn.processor import choose_processor
from groundwire.streaming.engine.engine import Engine
from groundwire.streaming.events import Alert, Verdict
from tests.support.streams import assert_same, check, events_for, exact_engine, run

BRIDGE = "The Tarnwick Bridge opened in 1932. It is 503 metres long and carries two railway lines."
ASKED = {"question": "When did the Tarnwick Bridge open?", "sources": [BRIDGE]}
RIGHT, WRONG = (f"The Tarnwick Bridge was opened in {year}." for year in (1932, 1958))


@pytest.fixture(scope="module")
def engine():
    return Engine(load_detector(Bundle.open()))


def flagged(result):
    assert result.status in ("grounded", "flagged"), result.reason
    return [span.text for span in result.spans]


def filler(count):
    """Unrelated facts. One of them mentions 1958."""
    rng = random.Random(0)
    places = ["depot", "library", "clinic", "market", "school", "theatre", "bakery", "harbour office"]
    facts = ["employs {} people", "serves about {} visitors a week", "has {} square metres of floor space"]
    towns = ["Alderby", "Brackwell", "Corvane", "Dunmere", "Elsworth", "Farrow", "Glenholt"]
    lines = [
        f"The {rng.choice(places)} in {rng.choice(towns)} {rng.choice(facts).format(rng.randrange(20, 900))}."
        for _ in range(count)
    ]
    lines[count // 3] = "The school in Farrow was rebuilt in 1958."
    return lines


def test_a_wrong_year_is_alerted_contradicted_and_shown_its_evidence(engine):
    (events,) = run(
        engine, events_for(ASKED | {"answer": WRONG.replace(".", ", long ago.")}, range(0, 60, 3))
    )
    span = next(event for event in events if isinstance(event, Verdict)).spans[0]
    assert ("1958" in span.text, span.label) == (True, "contradicted")
    assert "1932" in span.evidence[0].text
    assert "railway" not in span.evidence[0].text
    assert isinstance(events[0], Alert)


def test_a_supported_claim_is_cited(engine):
    result = check(engine, ASKED | {"answer": RIGHT})
    assert result.status == "grounded"
    assert "1932" in result.citations[0].evidence[0].text


@pytest.mark.parametrize("place", [0, 500, 1000])
def test_the_fact_may_be_anywhere_in_50_kb(engine, place):
    lines = filler(1000)
    source = " ".join([*lines[:place], BRIDGE, *lines[place:]])
    assert len(source) > 50_000
    assert flagged(check(engine, ASKED | {"sources": [source], "answer": RIGHT})) == []
    (span,) = check(engine, ASKED | {"sources": [source], "answer": WRONG}).spans
    assert "1958" in span.text
    assert "1932" in source[span.evidence[0].start : span.evidence[0].end]


def test_nine_irrelevant_passages_change_nothing(engine):
    lines = filler(27)
    sources = [" ".join(lines[first : first + 3]) for first in range(0, 27, 3)]
    sources.insert(6, BRIDGE)
    assert flagged(check(engine, ASKED | {"sources": sources, "answer": RIGHT})) == []
    (span,) = check(engine, ASKED | {"sources": sources, "answer": WRONG}).spans
    assert span.evidence[0].source == "6"


def test_a_wrong_number_at_the_end_of_3000_words(engine):
    lines = filler(20)
    answer = " ".join([*lines * 17, WRONG])
    assert len(answer.split()) > 3000
    result = check(engine, {"sources": [" ".join(lines), BRIDGE], "answer": answer})
    assert result.release == len(answer)
    assert result.spans[-1].end == len(answer) - 1
    assert len(result.spans) < 5


def test_json_sources_are_scored_like_text(engine):
    record = '{"ferry": "Marigold", "departs": "2027-04-07T17:30", "fare_eur": 24, "pets_allowed": false}'
    asked = {"question": "Tell me about the ferry.", "sources": [record]}
    right = "The Marigold leaves on April 7 at 5:30 pm, and the fare is €24. Pets are not allowed."
    assert flagged(check(engine, asked | {"answer": right})) == []
    fare, pets = check(engine, asked | {"answer": right.replace("24", "42").replace("not ", "")}).spans
    assert (fare.evidence[0].text, pets.evidence[0].text) == ('"fare_eur": 24', '"pets_allowed": false')


def test_a_wrong_number_in_a_list_is_flagged_and_its_marks_are_not(engine):
    items = ["It opened in **1932**", "It is **750 metres** long", "It has two rail lines"]
    answer = "Key facts:\n" + "".join(f"\n{number}. {item} [1]." for number, item in enumerate(items, 1))
    (text,) = flagged(check(engine, ASKED | {"answer": answer}))
    assert "750" in text
    assert "[" not in text


@pytest.mark.parametrize(
    "answer",
    [
        "The documents don't say who designed it.",
        "Hello! Thanks for asking.",
        "Let me know if you need anything else!",
        "",
    ],
)
def test_what_claims_nothing_is_not_flagged(engine, answer):
    assert flagged(check(engine, ASKED | {"answer": answer})) == []


def test_empty_sources_are_unverified(engine):
    result = check(engine, {"sources": [], "answer": RIGHT})
    assert (result.status, result.reason, result.release) == ("unverified", "no_sources", 0)


def test_white_space_changes_no_span_and_all_of_it_is_released(engine):
    answer = f"\t{RIGHT}  It is\t750 metres long. \r\n\r\n  "
    result = check(engine, ASKED | {"answer": answer})
    assert result.release == len(answer)
    assert ["750" in text for text in flagged(result)] == [True]


def test_no_part_of_a_blocked_value_is_released(engine):
    answer = f"It is 503 metres long. {WRONG} It has rails."
    (events,) = run(engine, events_for(ASKED | {"answer": answer}, [answer.index("58")], policy="block"))
    assert events[-1].status == "blocked"
    assert {event.release for event in events if not isinstance(event, Alert)} == {
        len("It is 503 metres long.")
    }


@pytest.mark.parametrize(
    "name",
    [
        "returns_paraphrase",
        "gym_abstention",
        "router_reset_list",
        "library_number_words",
        "order_json_faithful",
        "excess_bold_number",
        "blender_dropped_negation",
        "hotel_added_fact",
        "shipping_table_cell",
        "cafe_emoji_offsets",
        "clinics_second_repeat",
    ],
)
def test_everyday_cases(engine, cases, name):
    case = cases[name]
    wrong = [(case["answer"].rindex(text), case["answer"].rindex(text) + len(text)) for text in case["wrong"]]
    result = check(engine, case)
    assert result.status == ("flagged" if wrong else "grounded")
    assert all(any(span.start < end and start < span.end for start, end in wrong) for span in result.spans)


def cut_up_and_whole(engine, cases):
    chosen = [cases[name] for name in ("cafe_emoji_offsets", "shipping_table_cell", "order_json_faithful")]
    together = run(
        engine, *(events_for(case, range(0, 300, 3), word_scores=True) for case in chosen), step_share=0.3
    )
    engine.detector.analyzer.sources.evict()
    return zip(together, (run(engine, events_for(case, word_scores=True))[0] for case in chosen), strict=True)


def test_the_real_models_ignore_cutting_and_neighbours(cases):
    for events, alone in cut_up_and_whole(exact_engine(Bundle.open()), cases):
        assert_same(events, alone)


def test_fast_formats_keep_to_the_stated_tolerance(engine, cases):
    for both in cut_up_and_whole(engine, cases):
        cut, whole = ([w.score for e in own if isinstance(e, Verdict) for w in e.words] for own in both)
        assert cut == pytest.approx(whole, abs=0.05 if choose_processor().analyzer_int8 else 0.02)
