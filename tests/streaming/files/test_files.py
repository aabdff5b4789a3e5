import gzip
import json
import lzma
import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from groundwire.streaming.events import Source
from groundwire.streaming.files import json_files
from groundwire.streaming.files.json_files import BadEntry, UnreadableFile, read_objects
from groundwire.streaming.files.records import MalformedRecord, Record, parse_record

ROWS = [
    {"id": n, "sources": ['Café 🌉 \u2028 "{[', {"id": "a", "text": {}}], "answer": "Hi."} for n in range(3)
]
LINES = [json.dumps(row, ensure_ascii=False) for row in ROWS]
JSONL = "\n".join(LINES)


@pytest.fixture
def read(tmp_path):
    def read(content, name="file.json"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(read_objects(tmp_path / name))

    return read


@pytest.mark.parametrize("read_chars", [3, 1 << 16])
@pytest.mark.parametrize(
    ("content", "name", "lines"),
    [
        (JSONL, "a.jsonl", [1, 2, 3]),
        ("\ufeff\r\n" + "\r\n \r\n".join(LINES) + "\r\n\r\n", "a.jsonl", [2, 4, 6]),
        ("".join(f"\ufeff{line}\n" for line in LINES), "joined.jsonl", [1, 2, 3]),
        (JSONL.encode("utf-16"), "powershell.jsonl", [1, 2, 3]),
        (json.dumps(ROWS), "a.json", [1, 1, 1]),
        (json.dumps(ROWS, indent=2), "a.json", [2, 13, 24]),
        ("\n".join(json.dumps(row, indent=2) for row in ROWS), "jq.json", [1, 12, 23]),
        (gzip.compress(JSONL.encode(), mtime=0), "a.jsonl.gz", [1, 2, 3]),
        (lzma.compress(JSONL.encode()), "a.jsonl.xz", [1, 2, 3]),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_files_as_people_save_them(read, monkeypatch, content, name, lines, read_chars):
    monkeypatch.setattr(json_files, "_READ_CHARS", read_chars)
    assert read(content, name) == list(zip(lines, ROWS, strict=True))


@pytest.mark.parametrize("content", ["", "\n\n", "[]", "\ufeff[\n]\n"])
def test_an_empty_file_has_no_entries(read, content):
    assert read(content) == []


@given(cut=st.integers(1, len(LINES[0]) - 1), place=st.integers(0, 3))
def test_a_truncated_line_loses_only_itself(read, cut, place):
    entries = read("\n".join([*LINES[:place], LINES[0][:cut], *LINES[place:]]))
    assert isinstance(entries[place], BadEntry)
    assert [entry.line for entry in entries] == [1, 2, 3, 4]
    assert [entry.value for entry in entries if not isinstance(entry, BadEntry)] == ROWS


def test_each_bad_line_is_named_and_not_quoted(read):
    bad = [b"secret", b"secret too", b'["secret"]', b'{"a": "secr\xe9t"}', b"[" * 100_000, b"{'secret': 1}"]
    entries = read(b"\n".join([LINES[0].encode(), *bad, LINES[1].encode()]))
    assert [entry.line for entry in entries if isinstance(entry, BadEntry)] == [2, 3, 4, 5, 6, 7]
    assert "not UTF-8" in entries[4].problem
    assert "secr" not in str(entries)
    assert entries[-1] == (8, ROWS[1])


def test_an_array_goes_on_after_a_broken_element(read):
    first, broken, last = read(json.dumps(ROWS, indent=2).replace('"id": 1,', '"id": 1'))
    assert (first.value, last.value) == (ROWS[0], ROWS[2])
    assert (
        str(broken)
        == "line 13: not JSON: Expecting ',' delimiter (line 15, column 5); skipped to the end of line 23"
    )


def test_an_array_is_found_under_a_line_that_is_not_json(read):
    comment, *entries = read("// exported\n" + json.dumps(ROWS))
    assert str(comment) == "line 1: not JSON: a record starts with `{`"
    assert [entry.value for entry in entries] == ROWS


def test_a_truncated_file_is_reported(read):
    assert "ends before its array" in read(json.dumps(ROWS)[:-1])[-1].problem
    with pytest.raises(UnreadableFile, match=r"a\.gz"):
        read(gzip.compress(JSONL.encode())[:-12], "a.gz")
    with pytest.raises(UnreadableFile, match=r"a\.xz"):
        read(JSONL, "a.xz")


def test_a_record_that_never_ends_is_refused(read, monkeypatch):
    monkeypatch.setattr(json_files, "MAX_RECORD_CHARS", 100_000)
    with pytest.raises(UnreadableFile, match="line 2: no record ends"):
        read(LINES[0] + '\n{"answer": "' + "a" * 1_000_000)


def test_a_large_one_line_array_is_not_held_in_memory(tmp_path):
    path = tmp_path / "large.json"
    path.write_text(json.dumps([{"answer": "a" * 5_000}] * 2_000))
    tracemalloc.start()
    count = sum(1 for _ in read_objects(path))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 2_000
    assert peak < path.stat().st_size / 10


@pytest.mark.parametrize(
    "row",
    [
        {"question": "Q", "sources": "S", "answer": "A"},
        {"user_input": "Q", "retrieved_contexts": ["S"], "response": "A", "reference": "R"},
        {"question": "Q", "contexts": ["S"], "answer": "A", "retrieved_contexts": None},
    ],
)
def test_field_names(row):
    assert parse_record(row) == Record(question="Q", sources=["S"], answer="A")


def test_a_source_without_an_id_gets_its_index():
    assert parse_record({"sources": ["a", {"text": "b"}], "answer": ""}).sources == ["a", Source(1, "b")]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"sources": []}, "`answer` (or `response`) is missing"),
        ({"answer": ""}, "`sources` (or `retrieved_contexts` or `contexts`) is missing"),
        ({"contexts": ["a", 7], "answer": ""}, "`contexts[1]`: Expected `str | object`, got `int`"),
        ({"sources": [{"body": "a"}], "answer": ""}, "`sources[0]`: Object missing required field `text`"),
        ({"sources": [], "response": 7}, "`response`: Expected `str`, got `int`"),
    ],
)
def test_a_bad_field_is_named_as_the_file_names_it(row, message):
    with pytest.raises(MalformedRecord) as raised:
        parse_record(row)
    assert message in str(raised.value)


def test_a_line_of_a_live_pipe_is_read_at_once(monkeypatch):
    reading, writing = os.pipe()
    with open(reading) as stdin, ThreadPoolExecutor() as pool, open(writing, "wb", 0) as pipe:
        monkeypatch.setattr("sys.stdin", stdin)
        entries = read_objects("-")
        pipe.write(LINES[0].encode() + b"\n")
        assert pool.submit(next, entries).result(timeout=60) == (1, ROWS[0])
