import pytest
from hypothesis import given
from hypothesis import strategies as st

from groundwire.detectors.bundle.profiles import PROFILES
from groundwire.detectors.sentence.interface import Query
from groundwire.detectors.sentence.queries import queries
from groundwire.detectors.sentence.respelling import respell
from groundwire.detectors.sources.index import SourceIndex
from groundwire.detectors.text.claims import ClaimReader
from groundwire.streaming.segmenter import split_sentences, split_words


def respelled(premise, claim):
    return respell(Query(premise, claim, tuple((word.start, word.end) for word in split_words(claim))))


@pytest.mark.parametrize(
    ("premise", "claim", "shared"),
    [
        ("eta: 2026-05-05T14:20:00Z", "5 May", "May 5"),
        ("eta: 2026-05-05T14:20:00Z", "2.20pm", "2:20 pm"),
        ("5th May, 2026", "2026-05-05", "May 5"),
        ("within 48 hours", "two days", "48 hours"),
        ("twenty-one seats", "21 seats", "21 seats"),
        ("$2,500,000", "$2.5M", "$2.5 million"),
        ("$0.45", "45 cents", "$0.45"),
        ("2,500,000", "two and a half million", "2.5 million"),
        ("08:45", "a quarter to nine", "8:45 am"),
        ("270 minutes", "4½ hours", "270 minutes"),
        ("2026-05-05T10:30:00-05:00.", "2026-05-05T10:30:00-05:00.", "May 5, 2026 10:30 am UTC-05."),
    ],
)
def test_equal_values_come_out_alike(premise, claim, shared):
    query = respelled(premise, claim)
    assert shared in query.context
    assert shared in query.text


@pytest.mark.parametrize(
    ("premise", "claim"),
    [
        ("17 pounds", "17 kg"),
        ("within 48 hours", "3 days"),
        ("1 room, 2 beds", "the first one, a second"),
        ("5 rooms and 3 halls", "2 doors"),
        ("40 km and 20 kg", "60 km"),
        ("version 2.1", "version 2.10"),
        ("version 2.1", "version 2.0.1 at 10.0.0.1"),
        ("price cents: 500", "It holds 5 people"),
        ("It takes 5 days", "500 cents"),
        ("from May 1, 2024 to May 5, 2026", "4 days"),
        ("In May 45 people", "In May 60 people"),
        ("7 am", "8:00 tonight, 10:15:42, 16:9, John 11:35"),
        ("24 hours, 50%", "$5 a day in the second half, for three quarters"),
        ("4000 TVs", "a 4K TV, a 401k, the twenty-first, a,96.5,4,820"),
    ],
)
def test_other_values_are_left_as_they_are(premise, claim):
    assert respelled(premise, claim).text == claim


@pytest.mark.parametrize(
    ("premise", "claim", "expected"),
    [
        ("parts: 185, labour: 460", "$645", "$645 (185 + 460)"),
        ("$80 with 25% off", "$20", "$20 ($80 x 25%)"),
        ("from 2024-02-20 to 2024-03-05", "14 days", "14 days (February 20 to March 5)"),
        ("from Dec 28, 2025 to Jan 4, 2026", "7 days", "7 days (December 28 to January 4)"),
        ("from 2026-05-01 to 2026-05-05", "four days", "4 days (May 1 to May 5)"),
        ("09:00 to 11:30", "2.5 hours", "2.5 hours (9 am to 11:30 am)"),
        ("£129 for 90 minutes, or £219", "£90", "£90 (£219 - £129)"),
    ],
)
def test_a_number_that_was_worked_out_shows_its_working(premise, claim, expected):
    assert respelled(premise, claim).text == expected


_PIECES = ["two", "half", "an", "hour", "and a half", "days", "$", "1,500", "48", "hours", "2026-05-05", "T"]
_PIECES += ["2026-02-31", "14:20", "25:61", "May", "5", "cents", "million", "-", ".", "%", ":", " ", " ", " "]
_TEXTS = st.lists(st.sampled_from(_PIECES), max_size=14).map("".join)


@given(_TEXTS, _TEXTS)
def test_every_word_keeps_a_range_and_plain_words_keep_their_text(premise, middle):
    query = respelled(premise, f"Alpha {middle} omega")
    assert all(0 <= start < end <= len(query.text) for start, end in query.words)
    assert [query.text[slice(*query.words[place])] for place in (0, -1)] == ["Alpha", "omega"]


def test_only_a_short_sentence_is_led_in_by_what_came_before():
    index = SourceIndex.of(["The Pro plan costs $9."])
    reader = ClaimReader(index, "What about Pro?", 500)
    answer = "It is cheap\n- Price: $9\n" + "The plan goes on " * 9
    asked = [
        queries(index, reader.read(sentence), PROFILES["small"])["entailment"]
        for sentence in split_sentences(answer)
    ]
    assert asked[1].text == "What about Pro? It is cheap. Price: $9."
    assert [asked[1].text[start:end] for start, end in asked[1].words] == ["Price", ":", "$9"]
    assert asked[2].text.startswith("The plan goes on")
