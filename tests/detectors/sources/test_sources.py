import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from groundwire.detectors.bundle.profiles import PROFILES
from groundwire.detectors.sources.passages import split_passages
from groundwire.detectors.text.values import find_values, implied_keys
from groundwire.detectors.training.data.examples import Example, read_claims


def supports(source, claim):
    known = {key for value in find_values(source) for key in implied_keys(value)}
    values = find_values(claim)
    assert values
    return all(known.intersection(value.keys) for value in values)


@pytest.mark.parametrize(
    ("source", "same", "different"),
    [
        ("21 days", "twenty-one days", "twenty-two days"),
        ("14 days", "two weeks", "three weeks"),
        ("2 times", "twice", "once"),
        ("$2,500,000", "$2.5M", "$2.5 billion"),
        ("18.0", "$18", "$1.80"),
        ("1.5 km", "1,500 metres", "150 metres"),
        ("2026-03-09T17:30:00Z", "9 March 2026 at 5:30 pm", "March 3"),
        ("-5 to 10-20", "−5", "5"),
        ("take .5 mg", "0.5 mg", "5 mg"),
        ("37.5°C", "99.5°F", "38.3°C"),
        ("12:00", "noon", "midnight"),
        ("90 minutes", "an hour and a half", "half an hour"),
        ("delay minutes: 270", "four and a half hours", "four hours"),
        ("$0.45", "45 cents", "54 cents"),
        ("50%", "half", "a quarter"),
        ("24", "two dozen", "a dozen"),
        ("Mon-Fri", "Wednesdays", "Saturday"),
    ],
)
def test_values_agree_across_spellings(source, same, different):
    assert supports(source, same)
    assert not supports(source, different)


@given(
    st.lists(
        st.sampled_from(
            [*"0199:/-., $٣²ſİK", "pm", "mİllion", "May", "Sept", "six", "hundred", "k", "th", "Sun"]
        )
    )
)
def test_no_near_value_breaks_the_reader(parts):
    text = "".join(parts)
    assert all(0 <= value.start < value.end <= len(text) and value.keys for value in find_values(text))


def test_json_becomes_lines_that_point_back_at_their_fields():
    source = (
        '{"orderId": "A1", "gift_wrap": false, "ship": {"eta": null}, "items": [{"name": "Lamp", "qty": 2}]}'
    )
    passages = list(split_passages(0, source))
    lines = ["order Id: A1", "gift wrap: no", "ship: eta: unknown", "items: name: Lamp, qty: 2"]
    assert [passage.labelled for passage in passages] == lines
    assert [source[part.start : part.end] for part in passages[-1].parts] == ['"name": "Lamp"', '"qty": 2']


def test_a_long_json_string_is_split_and_its_escapes_do_not_shift_offsets():
    source = json.dumps(
        {"text": 'Café 😀 is "nice".\n' + "It opens early every day. " * 5 + "It shuts at nine."}
    )
    part = list(split_passages(0, source))[-1].parts[0]
    assert source[part.start : part.end] == "It shuts at nine."


@pytest.mark.parametrize("table", ["| Plan | Price |\r\n|---|---|\r\n| Basic | $5 |", "Plan,Price\nBasic,$5"])
def test_table_cells_are_named_by_their_columns(table):
    assert list(split_passages(0, table))[-1].text == "Plan: Basic, Price: $5"


def claims(answer, *sources):
    return read_claims(Example(id="", task="", group="", sources=sources, answer=answer), PROFILES["small"])


def test_claims_drop_markup_list_numbers_and_citation_marks():
    _, found = claims("2. Hold for **15 seconds** [1].\n- It costs £5 (Passage 2) for (30) days 🎉", "x")
    assert [claim.text.rstrip(".") for claim in found] == ["Hold for 15 seconds", "It costs £5 for (30) days"]


def test_retrieval_finds_the_one_passage_among_thousands():
    filler = " ".join(f"Depot {number} ships parcels on weekdays." for number in range(3000))
    index, (claim,) = claims(
        "The Harbour Bridge opened in 1958.", filler, "The Harbour Bridge opened in 1932.", filler
    )
    assert index.passages[claim.retrieved[0]].source == 1


@pytest.mark.parametrize(
    ("answer", "plain"),
    [
        ("The sizes are [12, 16].", "The sizes are 12, 16."),
        ("How long? 45. That is all.", "45. That is all."),
        ("-5 is the low, and ≥ 3 is safe.", "-5 is the low, and ≥ 3 is safe."),
        ("| Plan | SSO |\n|--|--|\n| Basic | ❌ |", "Plan: Basic, SSO: no"),
    ],
)
def test_values_that_look_like_marks_stay_in_the_claim(answer, plain):
    assert claims(answer, "x")[1][-1].text == plain


@pytest.mark.parametrize(
    ("source", "last"),
    [
        (
            "Items bought in a sale are not\neligible for a refund.",
            "Items bought in a sale are not eligible for a refund.",
        ),
        ("## Basic\n- Price: $5\n## Pro\n- Price: $9", "Pro: - Price: $9"),
        ("| A | B |\n| 1 | 2 |\n\n| Land | Tax |\n| UK | 20% |", "Land: UK, Tax: 20%"),
        ("name,2022,2023\nnut,,7\nbolt,1,2", "name: bolt, 2022: 1, 2023: 2"),
        ("Stock levels at the Reno depot\nsku,on_hand\nA1,40", "sku: A1, on hand: 40"),
        ("item;price;left\nnut;4,50;3", "item: nut, price: 4,50, left: 3"),
        ("item\tprice\tleft\nnut\t1,200\t3", "item: nut, price: 1,200, left: 3"),
        ("•\tFirst point\n•\tSecond point", "•\tSecond point"),
        ("The hall on the hill seats\nup to 1,200 people.", "The hall on the hill seats up to 1,200 people."),
        ('[{"name": "Alpha", "price": {"usd": 5}}]', "Alpha price: usd: 5"),
        ('[{"name": "Alpha", "tags": [], "stock": 3}]', "Alpha: stock: 3"),
        ("The value" + " " * 50_000 + "is 5.", "The value is 5."),
    ],
    ids=range(12),
)
def test_a_passage_reads_on_its_own(source, last):
    assert list(split_passages(0, source))[-1].labelled == last
