import json
import re
from pathlib import Path

import pytest

from groundwire.detectors.training.data.built_in import (
    CONVERSATIONS,
    DRILLS,
    EVERYDAY,
    SHORT,
    built_in_examples,
)
from groundwire.detectors.training.data.changed_sources import changed_examples
from groundwire.detectors.training.data.corpus import training_corpus
from groundwire.detectors.training.data.edited_copies import edited_examples
from groundwire.detectors.training.data.examples import Example
from groundwire.detectors.training.data.labelled_files import read_labelled
from groundwire.detectors.training.data.templates import Template

ROOT = Path(__file__).parents[4]


def marked(example):
    return [example.answer[mark.start : mark.end] for mark in example.spans]


def test_a_template_gives_a_faithful_answer_and_minimal_pairs():
    faithful, *wrong = Template("It takes [[45 days|value:60 days]].[[|+ It is free.]]").twins(2)
    assert faithful == ("It takes 45 days.", ())
    found = {(answer, answer[mark.start : mark.end], mark.type) for answer, (mark,) in wrong}
    assert found == {
        ("It takes 60 days.", "60 days", "contradicted value"),
        ("It takes 45 days. It is free.", "It is free.", "unsupported invented"),
    }


def test_a_dropped_word_marks_the_next_one():
    _, (answer, (mark,)) = Template("It is [[not |]]safe here.").twins(1)
    assert answer[mark.start : mark.end] == "safe"


def test_the_built_in_sets_are_whole_and_share_no_domain_or_source_with_the_tests(cases):
    uses = ("verifier", "fusion", "validation", "held-out")
    tasks = (CONVERSATIONS, SHORT, DRILLS, EVERYDAY)
    parts = {(task, use): built_in_examples(task, use) for task in tasks for use in uses}
    everything = [example for examples in parts.values() for example in examples]
    assert len({example.group for example in everything if example.task == CONVERSATIONS}) > 2000
    assert not [example.id for example in everything if re.search(r"\[\[|\]\]", example.answer)]
    assert not [example.id for example in everything if not all(text.strip() for text in marked(example))]
    tests = read_labelled(sorted((ROOT / "benchmarks/chat").glob("*/*.toml")), "test", pytest.fail)
    assert (len(tests), sum(example.faithful for example in tests)) == (200, 100)
    assert {e.group for e in everything}.isdisjoint(e.group for e in tests)
    theirs = {source for example in tests for source in example.sources}
    theirs |= {source for case in cases.values() for source in case["sources"]}
    assert theirs.isdisjoint(source for example in everything for source in example.sources)


def test_an_answer_level_label_will_do_and_test_rows_are_not_trained_on(tmp_path):
    chat = {"messages": [{"role": "user", "content": "Hi"}], "answer": "Hello."}
    path = write(
        tmp_path / "own.jsonl", chat | {"faithful": True}, chat | {"faithful": False, "split": "test"}
    )
    assert [example.faithful for example in read_labelled([path], "test", pytest.fail)] == [True, False]
    assert [example.faithful for example in read_labelled([path], "train", pytest.fail)] == [True]


@pytest.mark.parametrize(("value", "group"), [("1932", "a"), ("1932", "b"), ("Bradfield", "c")])
def test_a_changed_source_makes_the_same_answer_wrong(value, group):
    source = f"Not 11932. The steel bridge is tied to {value}, and so is the tunnel: {value}."
    answer = f"The steel bridge is tied to {value}. It is tall."
    (changed,) = changed_examples(
        [Example(id="1", task="QA", group=group, sources=("Other.", source), answer=answer)]
    )
    assert (changed.answer, marked(changed)) == (answer.removesuffix(" It is tall."), [value])
    (replacement,) = {changed.sources[c.source][c.start : c.end] for c in changed.changes}
    assert replacement != value
    assert (
        changed.sources[1]
        == f"Not 11932. The steel bridge is tied to {replacement}, and so is the tunnel: {replacement}."
    )


def test_no_group_is_in_two_parts_of_the_corpus():
    labelled = [
        Example(
            id=f"{group}-{n}",
            task="QA",
            group=str(group),
            sources=(f"The old mill has {group}0 wheels.",),
            answer=f"The old mill has {group}0 wheels{'!' * n}",
        )
        for group in range(1, 60)
        for n in range(2)
    ]
    corpus = training_corpus(labelled, {"QA": 40}, built_in=False)
    parts = [{e.group for e in part} for part in (corpus.train, corpus.validation, corpus.verifier())]
    assert {example.group for example in corpus.aligner()} < parts[2]
    assert all(parts)
    assert sum(map(len, parts)) == 59
    assert {example.task for example in corpus.train} == {"QA", "Changed"}


def write(path, *lines):
    path.write_text("".join(f"{line if isinstance(line, str) else json.dumps(line)}\n" for line in lines))
    return path


def test_ragtruths_own_files_are_joined_and_split(tmp_path):
    label = {"start": 0, "end": 3, "text": "Ten", "label_type": "Evident Conflict"}
    responses = write(
        tmp_path / "response.jsonl",
        *(
            {
                "id": str(n),
                "source_id": str(n % 3),
                "split": split,
                "response": "Ten rooms.",
                "labels": [label],
            }
            for n, split in enumerate(["train", "train", "train", "test"])
        ),
    )
    passages = {"question": "How many?", "passages": "passage 1:Two rooms.\n\npassage 2:A hall.\n\n"}
    sources = write(
        tmp_path / "source_info.jsonl",
        {"source_id": "0", "task_type": "QA", "source_info": passages},
        {"source_id": "1", "task_type": "Summary", "source_info": "Two rooms."},
        {"source_id": "2", "task_type": "Data2txt", "source_info": {"rooms": 2}},
    )
    train = read_labelled([responses, sources], "train", pytest.fail)
    assert [example.sources for example in train] == [
        ("Two rooms.", "A hall."),
        ("Two rooms.",),
        ('{"rooms": 2}',),
    ]
    assert (train[0].question, marked(train[0]), train[0].spans[0].contradicts) == (
        "How many?",
        ["Ten"],
        True,
    )
    assert [example.id for example in read_labelled([responses, sources], "test", pytest.fail)] == ["3"]


def test_bad_lines_are_named_and_the_others_kept(tmp_path):
    good = {"sources": ["Two rooms."], "answer": "Ten rooms.", "spans": [{"start": 0, "end": 3}]}
    unlabelled = {"sources": ["Two rooms."], "answer": "Ten rooms."}
    path = write(
        tmp_path / "own.jsonl", "{oops", unlabelled, good | {"spans": [{"start": 5, "end": 50}]}, good
    )
    problems = []
    assert [marked(example) for example in read_labelled([path], "train", problems.append)] == [["Ten"]]
    assert [re.search(r"line (\d)", problem)[1] for problem in problems] == ["1", "2", "3"]
    assert "`spans`" in problems[1]


def test_edited_copies_flip_a_negation_or_borrow_a_value():
    source = "Standard renewal costs 92 crowns and is not refunded. Priority renewal costs 150 crowns in all."
    faithful, negated, swapped = edited_examples(
        [Example(id="1", task="", group="g", sources=(source,), answer="")]
    )
    assert (marked(faithful), marked(negated), marked(swapped)) == ([], ["is refunded"], ["92"])
    assert swapped.answer == faithful.answer.replace("150", "92")
