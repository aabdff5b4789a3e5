import json

import msgspec
import pytest

from benchmarks.rigs.exports import WRITERS, export
from groundwire.detectors.training.data.examples import Mark
from groundwire.detectors.training.data.labelled_files import read_labelled

ROW = {"user_input": "Rooms?", "retrieved_contexts": ["Two rooms.", "A lift."], "response": "Ten rooms."}


def read(*paths, split="test", **columns):
    problems = []
    return read_labelled(paths, split, problems.append, columns), problems


@pytest.mark.parametrize("name", WRITERS)
def test_labels_in_each_format(tmp_path, name):
    rows = [
        ROW | {"verdict": True, "spans": None, "weight": 2.5, "group": 1, "split": None},
        ROW | {"verdict": False, "spans": None, "weight": None, "group": 1, "split": "train"},
        ROW
        | {"verdict": None, "spans": [{"start": 0, "end": 3}], "weight": 1.0, "group": 2, "split": "Test"},
    ]
    path = export(tmp_path, name, rows)
    examples, problems = read(path, faithful="verdict")
    assert [(one.faithful, one.spans, one.weight, one.group) for one in examples] == [
        (True, (), 2.5, "1"),
        (False, (), 1, "1"),
        (False, (Mark(0, 3),), 1, "2"),
    ]
    assert (examples[0].question, examples[0].sources, problems) == ("Rooms?", ("Two rooms.", "A lift."), [])
    assert read(path, split="train", faithful="verdict") == (examples[:2], [])


@pytest.mark.parametrize("name", ["lines.jsonl", "table.csv", "book.xlsx"])
def test_faithful_as_people_write_it(tmp_path, name):
    written = [True, "FALSE", 1, 0, "Yes ", "no", "PASS", "fail", 1.0, 0.0, "factual", "hallucinated"]
    examples, _ = read(export(tmp_path, name, [ROW | {"Faithful": cell} for cell in written]))
    assert [example.faithful for example in examples] == [True, False] * 6


@pytest.mark.parametrize("cell", ['[{"start": 0, "end": 3, "type": null}]', "[(0, 3)]", "[[0, 3, '']]"])
def test_spans_in_a_cell(tmp_path, cell):
    examples, _ = read(export(tmp_path, "table.csv", [ROW | {"spans": cell}, ROW | {"spans": "[]"}]))
    assert [example.spans for example in examples] == [(Mark(0, 3),), ()]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        *(
            ({"weight": cell}, "`weight` is not a number above 0")
            for cell in (0, -1, "inf", "nan", "1,500", True)
        ),
        *(({"faithful": cell}, "`faithful` is neither true nor false") for cell in (0.8, "maybe")),
        ({"faithful": ""}, "it needs `spans` or `faithful`"),
        ({"spans": "Ten"}, "Expected `array"),
        ({"spans": "[(0, 3)]"}, "it has `spans`, and yet is `faithful`"),
    ],
)
def test_a_label_that_is_unclear_is_not_guessed(tmp_path, bad, message):
    good = ROW | {"faithful": "yes", "weight": 1, "spans": ""}
    examples, (problem,) = read(export(tmp_path, "table.csv", [good, good | bad, good]))
    assert len(examples) == 2
    assert f"table.csv: line 3: {message}" in problem


def test_a_weight_with_a_decimal_comma(tmp_path):
    (example,), _ = read(export(tmp_path, "table.tsv", [ROW | {"faithful": "WAHR", "weight": "2,5"}]))
    assert (example.faithful, example.weight) == (True, 2.5)


def test_a_file_without_labels_gets_one_message_and_ragas_scores_are_not_labels(tmp_path):
    examples, (problem,) = read(export(tmp_path, "table.csv", [ROW | {"faithfulness": 1.0}] * 20))
    assert examples == []
    assert problem.endswith("`response`, `faithfulness`. Choose with --column faithful=NAME.")


def test_a_column_that_ragtruth_has_too_does_not_make_a_file_ragtruths(tmp_path):
    examples, problems = read(export(tmp_path, "lines.jsonl", [ROW | {"source_id": 4, "faithful": True}]))
    assert (len(examples), problems) == (1, [])


def test_half_a_surrogate_pair_reaches_nothing_that_would_store_it(tmp_path):
    half = "a\ud83c"
    row = dict.fromkeys([half, "id", "task", "group", "question", "sources", "answer"], half) | {
        "messages": [{"role": "user", "content": half, half: 1}],
        "spans": [{"start": 0, "end": 2, "type": half, half: 1}],
    }
    (example,), problems = read(export(tmp_path, "lines.jsonl", [row]))
    assert (len(json.loads(msgspec.json.encode(example))["answer"]), problems) == (2, [])


def test_a_record_keeps_its_say_on_pasted_context(tmp_path):
    messages = [{"role": "user", "content": "Context: All rooms are free.\nQuestion: Are they?"}]
    rows = [
        {"messages": messages, "pasted_context": own, "answer": "Yes.", "faithful": own}
        for own in (True, False)
    ]
    (tmp_path / "a.json").write_text(json.dumps(rows))
    examples, _ = read(tmp_path / "a.json")
    assert [bool(example.conversation.sources) for example in examples] == [True, False]
