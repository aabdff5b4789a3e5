import pytest
from hypothesis import given
from hypothesis import strategies as st

from groundwire.detectors.bundle.profiles import PROFILES
from groundwire.detectors.sentence.queries import queries
from groundwire.detectors.sources.provenance import Mark
from groundwire.detectors.training.data.examples import Example, read_claims
from groundwire.streaming.messages import Function, Message, ToolCall

PLEASANTRIES = "Thanks so much for writing! I completely understand, and I am glad to help.\n\n"


def asked(answer, *sources, question="", messages=None):
    """What the verifier is asked about each sentence; None where it is not."""
    example = Example(
        id="", task="", group="", question=question, sources=sources, messages=messages, answer=answer
    )
    index, claims = read_claims(example, PROFILES["small"])
    return [queries(index, claim, PROFILES["small"]).get("entailment") for claim in claims]


def evidence(query):
    return " ".join(line for window in query.windows for line in window if line)


def marks(query):
    return {query.text[slice(*word)]: Mark(mark) for word, mark in zip(query.words, query.marks, strict=True)}


@pytest.mark.parametrize(
    ("source", "claim", "shared"),
    [
        ("eta: 2026-05-05T14:20:00Z", "5 May", "May 5"),
        ("eta: 2026-05-05T14:20:00Z", "2.20pm", "2:20 pm"),
        ("5th May, 2026", "2026-05-05", "May 5"),
        ("within 48 hours", "two days", "48 hours"),
        ("twenty-one seats", "21 seats", "21 seats"),
        ("$2,500,000", "$2.5M", "$2.5 million"),
        ("$0.45", "45 cents", "$0.45"),
        ("€24", "twenty-four euros", "€24"),
        ("2,500,000", "two and a half million", "2.5 million"),
        ("08:45", "a quarter to nine am", "8:45 am"),
        ("270 minutes", "4½ hours", "270 minutes"),
        ("2026-05-05T10:30:00-05:00.", "2026-05-05T10:30:00-05:00.", "May 5, 2026 10:30 am UTC-05."),
        ("Dogs ❌", "Dogs: ❌", "no"),
    ],
)
def test_equal_values_come_out_alike(source, claim, shared):
    (query,) = asked(claim, source)
    assert shared in evidence(query)
    assert shared in query.text


@pytest.mark.parametrize(
    ("source", "claim"),
    [
        ("17 pounds", "17 kg"),
        ("within 48 hours", "3 days"),
        ("1 room, 2 beds", "the first one, a second"),
        ("5 rooms and 3 halls", "2 doors"),
        ("40 km and 20 kg", "60 km"),
        ("version 2.1", "version 2.10"),
        ("version 2.1", "version 2.0.1 at 10.0.0.1"),
        ("It takes 5 days", "500 cents"),
        ("In May 45 people", "In May 60 people"),
        ("7 am", "8:00 tonight, 10:15:42, 16:9, John 11:35"),
        ("4000 TVs", "a 401k, the twenty-first, a,96.5,4,820"),
        ("Write to us", "Write to ann_lee@example.com"),
    ],
)
def test_other_values_are_left_as_they_are(source, claim):
    assert asked(claim, source)[0].text == f"{claim}."


@given(st.integers(10, 10**15), st.integers(1, 9), st.sampled_from(["", " tonnes", " km", " euros"]))
def test_a_number_is_never_rewritten_into_the_sources(number, error, unit):
    number = 10 * number + 1
    (query,) = asked(f"It was {number + error % 9 + (error == 9):,}{unit}.", f"It was {number:,}{unit}.")
    assert str(number + error % 9 + (error == 9)) in query.text.replace(",", "")
    assert Mark.VALUE_IN_PREMISE not in query.marks or number > 10**13


@pytest.mark.parametrize(
    ("source", "question", "claim", "working"),
    [
        ('{"parts": 185, "labour": 460}', "", "$645", "460 + 185"),
        ("$80 with 25% off", "", "$20", "25% of $80"),
        ("A night costs £80.", "What about four nights?", "£320", "£80 x 4"),
        ("Soup is $4.50, bread $2.25 and tea $1.80.", "", "$8.55", "$4.50 + $2.25 + $1.80"),
        ("The lots weighed 310 g, 420 g and 530 g.", "", "1260 g", "310 g + 420 g + 530 g"),
        ("It rained on 37.6% of days.", "", "38%", "37.6% rounded"),
        ("from 2024-02-20 to 2024-03-05", "", "14 days", "February 20 to March 5"),
        ("Returns close 30 days after delivery.", "It came on 4 April.", "May 4", "April 4 + 30 days"),
        ("The class is on 2027-03-09.", "", "Tuesday", "Mar 9, 2027"),
        ("09:00 to 11:30", "", "2.5 hours", "9 am to 11:30 am"),
        ('{"flights": [{"no": "A"}, {"no": "B"}, {"no": "C"}]}', "", "3", "rows listed"),
    ],
)
def test_a_value_that_was_worked_out_shows_its_working(source, question, claim, working):
    (query,) = asked(f"So {claim}{', 9 March' * (claim == 'Tuesday')}", source, question=question)
    assert f"{claim} (= {working})" in query.text


def test_a_wrong_sum_has_no_working_and_is_marked():
    (query,) = asked("That is £330.", "A night costs £80.", question="What about four nights?")
    assert (query.text, marks(query)["£330"]) == ("That is £330.", Mark.VALUE_NOT_FOUND)


def test_what_only_the_user_said_is_kept_apart_and_marked():
    (query,) = asked(
        "You get a $50 coupon and a refund.", "Refunds take a week.", question="Is there a $50 coupon?"
    )
    assert "coupon" not in evidence(query)
    assert query.said == ("user: Is there a $50 coupon?",)
    found = marks(query)
    assert [found[word] for word in ("$50", "coupon", "refund")] == [
        Mark.VALUE_FROM_USER,
        Mark.WORD_FROM_USER,
        Mark.WORD_IN_PREMISE,
    ]


def test_a_fact_from_a_much_earlier_turn_is_recalled():
    chatter = [
        Message(role, "Let us talk about the weather instead. " * 8) for role in ("assistant", "user")
    ] * 3
    (query,) = asked(
        "Your spaniel is welcome.",
        "Dogs are welcome.",
        messages=(Message("user", "I own a spaniel."), *chatter),
    )
    assert query.said[0] == "user: I own a spaniel."


def test_the_users_quantity_is_compared_with_the_limit():
    (query,) = asked("You can.", "Bags may weigh 23 kg.", question="Mine is 55 lb. Can I take it?")
    assert query.lead_in == "55 lb > 23 kg. Mine is 55 lb. Can I take it?"


def test_a_tools_name_and_status_reach_every_window_of_its_result():
    rows = ", ".join(f'{{"seat": "row {n} by the aisle", "price": {n}}}' for n in range(10, 90))
    messages = (
        Message("assistant", tool_calls=(ToolCall("1", Function("book_seat", '{"flight": "NV204"}')),)),
        Message("tool", f'{{"seats": [{rows}], "status": "failed"}}', tool_call_id="1"),
    )
    (query,) = asked("Row 47 by the aisle is yours.", messages=messages)
    own = next(window for window in query.windows if "row 47" in " ".join(window))
    assert own[0] == "tool: book seat. status: failed."


def test_an_abstention_is_shown_what_answers_the_question():
    filler = [f"Nothing in document {n} says I should find that. " * 9 for n in range(9)]
    (query,) = asked(
        "I find nothing on that in the documents.", *filler, "Parking is free.", question="Is there parking?"
    )
    assert "Parking is free." in evidence(query)


@pytest.mark.parametrize(
    "answer", ["You can.", "It is safe:", "The desk lamp can be returned within 30 days.", "✅"]
)
def test_no_sentence_skips_the_verifier(answer):
    assert asked(answer, "The desk lamp can be returned within 30 days.")[0].words


def test_tags_and_a_fences_language_are_not_words_but_an_address_is():
    answer = (
        'It takes <strong>50</strong> minutes, see <a href="https://x.example/y">here</a>.<br>\n```bash\nls'
    )
    first, fence, code = asked(answer, "<h2>Crossing</h2><p>It takes <b>50</b> minutes &amp; is free.</p>")
    assert first.text.startswith("It takes 50 minutes, see https://x.example/y")
    assert not {"strong", "href", "br"} & marks(first).keys()
    assert (fence, code.text) == (None, "ls.")
    assert evidence(first) == "Crossing. It takes 50 minutes & is free."


def test_pleasantries_change_nothing_that_the_verifier_is_asked():
    sources, answer = ["The Pro plan costs $9 a month."], "Yes. The Pro plan is cheap. It costs $9 a month."
    plain, polite = (
        asked(text, *sources, question="Is Pro cheap?") for text in (answer, PLEASANTRIES + answer)
    )
    assert polite[-3:] == plain
    assert [query.lead_in for query in plain] == ["Is Pro cheap?", "Is Pro cheap?", "The Pro plan is cheap."]


_PIECES = ["two", "half", "an", "hour", "and a half", "days", "$", "1,500", "48", "hours", "2026-05-05", "T"]
_PIECES += ["2026-02-31", "14:20", "25:61", "May", "5", "cents", "million", "-", ".", "%", ":", " ", " ", " "]
_PIECES += ["euros", "0", "9" * 24, "Monday", "years", "working days", "✅", "<b>", "°F", "29 February"]
_TEXTS = st.lists(st.sampled_from(_PIECES), max_size=14).map("".join)


@given(_TEXTS, _TEXTS, _TEXTS)
def test_every_word_keeps_a_range_and_plain_words_keep_their_text(source, question, middle):
    sentences = [query for query in asked(f"Alpha {middle} omega", source, question=question) if query]
    assert all(0 <= start < end <= len(query.text) for query in sentences for start, end in query.words)
    assert (next(iter(marks(sentences[0]))), list(marks(sentences[-1]))[-1]) == ("Alpha", "omega")
