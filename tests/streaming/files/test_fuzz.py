"""Whatever a file holds, reading gives records, named problems or `UnreadableFile`."""

import json
import os
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.rigs.exports import WRITERS, export
from groundwire.streaming.events import encode
from groundwire.streaming.files.entries import BadEntry, UnreadableFile
from groundwire.streaming.files.fields import FIELD_NAMES
from groundwire.streaming.files.records import Record, read_records, record_events

fuzz = settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", 100)))
EXPORTS = [path.read_bytes() for path in sorted((Path(__file__).parent / "exports").iterdir())]
SYNTAX = [*"\"',;|\t\r\n\\[]{}():\0\ufeff\ud83c\udc80", "NaN", "1e999", "...", "array(", "0x" + "f" * 5_000]
TEXT = st.lists(st.sampled_from(SYNTAX) | st.text(max_size=3), max_size=8).map("".join)
KEYS = (
    st.sampled_from([*sum(FIELD_NAMES.values(), ()), "text", "role", "content", "node", "columns", "data"])
    | TEXT
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3) | inner.map(repr),
    max_leaves=6,
)
GOOD = {"id": "good", "sources": ["S"], "answer": "A"}


def usable(path):
    """Each record can be sent, and each problem printed."""
    for entry in read_records(path):
        if isinstance(entry, BadEntry):
            assert str(entry).isprintable()
        else:
            assert entry[1].conversation.chars >= 0
            assert all(map(encode, record_events(entry[1], "stream")))
            yield entry[1]


@fuzz
@given(
    content=st.sampled_from(EXPORTS),
    edits=st.lists(
        st.tuples(
            st.floats(0, 1),
            st.integers(0, 3),
            st.binary(max_size=3) | TEXT.map(lambda text: text.encode(errors="surrogatepass")),
        ),
        min_size=1,
        max_size=4,
    ),
    in_place=st.booleans(),
    name=st.sampled_from(["a", "a.csv", "a.json"]),
)
def test_a_damaged_export(tmp_path, content, edits, in_place, name):
    damaged = bytearray(content)
    for where, removed, added in edits:
        at = int(where * len(damaged))
        damaged[at : at + (len(added) if in_place else removed)] = added
    (tmp_path / name).write_bytes(damaged)
    with suppress(UnreadableFile):
        assert all(isinstance(record, Record) for record in usable(tmp_path / name))


@fuzz
@given(odd=st.dictionaries(KEYS, VALUES, max_size=4), whole=st.booleans(), first=st.booleans())
def test_an_odd_record_costs_no_other(tmp_path, odd, whole, first):
    odd = {"answer": "B", "contexts": "T"} | odd if whole else odd
    rows = [odd, GOOD, GOOD] if first else [GOOD, odd, GOOD]
    assert list(usable(export(tmp_path, "lines.jsonl", rows))).count(Record(**GOOD)) == 2


@fuzz
@given(whole=st.dictionaries(KEYS, VALUES, max_size=4))
def test_an_odd_document(tmp_path, whole):
    with suppress(UnreadableFile):
        assert all(isinstance(record, Record) for record in usable(export(tmp_path, "array.json", whole)))


@pytest.mark.parametrize("name", [name for name in WRITERS if name != "book.xlsx"])
@settings(fuzz, max_examples=fuzz.max_examples // 4)
@given(
    st.lists(st.tuples(st.lists(st.text(), max_size=3), st.text().filter(str.strip)), min_size=1, max_size=3)
)
def test_any_text_comes_back_as_it_was_written(tmp_path, name, rows):
    path = export(tmp_path, name, [{"answer": answer, "contexts": sources} for sources, answer in rows])
    assert [(record.sources, record.answer) for record in usable(path)] == rows


@pytest.mark.parametrize("half", ["\ud83c", "\udf09"])
@pytest.mark.parametrize("escaped", [True, False])
def test_half_a_surrogate_pair_costs_no_record(tmp_path, half, escaped):
    rows = [
        GOOD | {half: 1, "policy": half},
        {
            "id": half,
            "question": half,
            "sources": [{"id": half, "text": {half: half}, half: 1}],
            "answer": half,
        },
        {"messages": [{"role": half, "content": half, half: 1}], "answer": "A"},
    ]
    text = "\n".join(json.dumps(row, ensure_ascii=escaped) for row in rows)
    (tmp_path / "a").write_bytes(text.encode("utf-16", "surrogatepass"))
    assert [len(record.answer) for record in usable(tmp_path / "a")] == [1, 1, 1]
