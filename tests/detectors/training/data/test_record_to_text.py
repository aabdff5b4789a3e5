import json
import re
from collections import Counter
from random import Random
from typing import Any

import pytest

from groundwire.detectors.training.data.record_to_text.generate import (
    CONTRADICTED,
    MAX_CHARACTERS,
    UNSUPPORTED,
    Description,
    Record,
    examples,
    fields_of,
    schemas,
    unmark,
)


@pytest.fixture(scope="module")
def rows() -> list[Any]:
    return list(examples(260, seed=1))


def test_a_seed_fixes_the_examples_and_a_smaller_count_is_a_prefix(rows: list[Any]) -> None:
    assert list(examples(30, seed=1)) == rows[:60]
    assert list(examples(30, seed=2)) != rows[:60]


def test_each_record_has_two_answers(rows: list[Any]) -> None:
    assert set(Counter(row["group"] for row in rows).values()) == {2}
    assert len({row["id"] for row in rows}) == len(rows) == 520


def test_schemas_are_many_and_sources_are_short_json(rows: list[Any]) -> None:
    assert len(schemas()) >= 24
    assert all(8 <= len(fields_of(schema)) <= 14 for schema in schemas().values())
    for row in rows:
        (source,) = row["sources"]
        assert json.loads(source) and len(source) <= MAX_CHARACTERS


def test_spans_are_ordered_whole_words_and_no_template_syntax_is_left(rows: list[Any]) -> None:
    for row in rows:
        answer, end = row["answer"], 0
        assert not re.search(r"[\x01-\x03{}|~<=]|\(s\)|None|  ", answer)
        for span in row["spans"]:
            assert end <= span["start"] < span["end"] < len(answer)
            end = span["end"]
            assert not answer[: span["start"]][-1:].isalnum()
            assert answer[span["start"] : end] == answer[span["start"] : end].strip()


def test_about_six_answers_in_ten_have_one_or_two_errors(rows: list[Any]) -> None:
    counts = Counter(len(row["spans"]) for row in rows)
    assert set(counts) == {0, 1, 2}
    assert 0.33 < counts[0] / len(rows) < 0.47


def test_offsets_count_code_points() -> None:
    assert unmark(f"Zoë 🐕 pays {CONTRADICTED}€5\x03 for {UNSUPPORTED}tea\x03.") == (
        "Zoë 🐕 pays €5 for tea.",
        [{"start": 11, "end": 13, "type": "contradicted"}, {"start": 18, "end": 21, "type": "unsupported"}],
    )


@pytest.mark.parametrize(
    ("value", "wrong", "expected"),
    [
        (True, False, {("has", None)}),
        (False, False, {("lacks", None)}),
        (None, False, {("silent", None)}),
        (True, True, {("lacks", "contradicted"), ("silent", "contradicted")}),
        (False, True, {("has", "contradicted"), ("silent", "contradicted")}),
        (None, True, {("has", "unsupported"), ("lacks", "unsupported")}),
    ],
)
def test_a_claim_about_a_flag_is_labelled_by_its_value(
    value: bool | None, wrong: bool, expected: set[tuple[str, str | None]]
) -> None:
    record = Record(schemas()["gym"], Random(0))
    record.values["sauna"] = value
    (sauna,) = (field for field in record.fields if field.path == "sauna")
    description = Description(record)
    for _ in range(200):
        description.claim(sauna, wrong)
    seen = {
        (form, *[s["type"] for s in unmark(c)[1]], None)[:2]
        for form, cs in description.claims.items()
        for c in cs
    }
    assert seen == expected
