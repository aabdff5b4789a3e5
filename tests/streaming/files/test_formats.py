import csv
import gzip
import io
import json
import os
import re
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from benchmarks.rigs.exports import WRITERS, export
from groundwire.streaming.conversation import source_texts
from groundwire.streaming.files import entries, json_files, separated, workbooks
from groundwire.streaming.files.entries import BadEntry, UnreadableFile
from groundwire.streaming.files.records import Record, read_records

EXPORTS = sorted((Path(__file__).parent / "exports").iterdir())
ROWS = [
    {
        "question": "Size?",
        "contexts": ["It's 1.7 l; or so, 🌉.", 'A "big"\none'],
        "answer": "1.7 l,\r\n\tor |so|",
    },
    {"question": "Cost?", "contexts": ["£5.20"], "answer": " £5"},
]
RECORDS = [Record(question=row["question"], sources=row["contexts"], answer=row["answer"]) for row in ROWS]
NAMES = list(ROWS[0])


def table(separator=",", header=NAMES, **options):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, **options).writerows([header, *(row.values() for row in ROWS)])
    return text.getvalue()


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


@pytest.fixture
def read(tmp_path):
    """Records, and problems as text."""

    def read(content, name="file", **columns):
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        found = read_records(tmp_path / name, columns)
        return [str(entry) if isinstance(entry, BadEntry) else entry[1] for entry in found]

    return read


@pytest.mark.parametrize("path", EXPORTS, ids=lambda path: path.name)
def test_each_tools_export(path):
    records = [record for _, record in read_records(path)]
    assert [record.answer for record in records] == [
        "The warranty lasts 24 months.",
        "An adult swim costs £5.20.\n\nAnything else?",
        "Staff get 30 days.",
    ]
    passages = ["Larkfield Pool's prices:\nAdult swim\n£5.20", "It opens at 7am."]
    expected = [" ".join(passages)] if path.name.startswith("azure") else passages
    assert [source.text for source in source_texts(records[1].sources)] == expected
    assert records[1].question == "How much is a swim?"


@pytest.mark.parametrize("name", ["a.csv", "a.CSV", "a.txt", "a.json", "a.xls"])
@pytest.mark.parametrize(
    "content",
    [
        *(table(separator) for separator in ",;\t|"),
        table(quoting=csv.QUOTE_ALL, lineterminator="\r"),
        "\ufeff" + table(),
        table("\t").encode("utf-16"),
        'The "answer, March\n\nRows:,2,\n' + table(),
        "sep=;\n" + table(";") + ";;\n \n",
        table(header=["Question ", "CONTEXTS", "Actual Output"]),
        table(lineterminator=",\n"),
    ],
    ids=lambda _: "",
)
def test_tables_as_people_save_them(read, content, name):
    assert read(content, name) == RECORDS


def test_more_ways_to_save_a_table(read):
    one = [Record(sources=["a, b"], answer="c")]
    assert read('context, answer\n"a, b", "c"') == one
    assert read('context,answer,\n"a, b",c,0') == one
    assert read('[Draft] Results\ncontext,answer\n"a, b",c', "a.csv") == one
    assert read(gzip.compress(table().encode()), "a.csv.gz") == RECORDS
    assert read("context,answer\n", "a.csv") == read("", "a.csv") == []


@pytest.mark.parametrize(
    "whole",
    [
        {name: [row[name] for row in ROWS] for name in NAMES},
        {name: {str(index): row[name] for index, row in enumerate(ROWS)} for name in NAMES},
        dict(enumerate(ROWS)),
        {"columns": NAMES, "index": [0, 1], "data": [list(row.values()) for row in ROWS]},
        {"schema": {"fields": [{"name": "answer"}]}, "data": ROWS},
        {"run": {"name": "a", "cases": ROWS}},
        {"train": ROWS[:1], "test": ROWS[1:]},
        {"rows": [{f"inputs.{name}": value for name, value in row.items()} for row in ROWS], "metrics": {}},
        [row | {"contexts": str(row["contexts"])} for row in ROWS],
    ],
)
def test_json_in_each_shape(read, whole):
    assert read(whole) == read(json.dumps(whole, indent=1)) == RECORDS


def test_a_line_among_others_is_never_taken_for_a_table(read):
    first, second = read(
        json.dumps({"answer": ["a", "b"], "sources": ["c", "d"]}) + "\n" + json.dumps(ROWS[0])
    )
    assert (first, second) == ("line 1: `answer`: Expected `str`, got `array`", RECORDS[0])


def test_columns_of_unequal_length_are_not_paired(read):
    with pytest.raises(UnreadableFile, match="`answer` has 2, `contexts` has 1"):
        read({"answer": ["a", "b"], "contexts": [["c"]]})


@pytest.mark.parametrize(
    ("row", "sources"),
    [
        ({"input": "Q", "output": "A", "reference": "S"}, ["S"]),
        ({"input": "Q", "actual_output": "A", "context": ["ideal"], "retrieval_context": ["S"]}, ["S"]),
        ({"input": "Q", "actual_output": "A", "context": "S|T", "retrieval_context": None}, ["S", "T"]),
        ({"input": "Q", "actualOutput": "A", "retrievalContext": "Home | Help|T"}, ["Home | Help", "T"]),
        ({"input": "Q", "output": "A", "retrieval_context": "|a|b|\n|---|---|"}, ["|a|b|\n|---|---|"]),
        ({"query": "Q", "response": "A", "context": "S|T"}, ["S|T"]),
        (
            {"inputs.query": "Q", "inputs.response": "old", "outputs.response": "A", "inputs.context": "S"},
            ["S"],
        ),
        ({"question": "Q", "answer": "A", "sources": '["S", "T"]', "context": "other"}, ['["S", "T"]']),
        ({"question": "Q", "answer": "A", "sources": float("nan"), "contexts": ["S"]}, ["S"]),
    ],
)
def test_field_names_of_other_tools(read, row, sources):
    assert read(row) == [Record(question="Q", sources=sources, answer="A")]


def test_the_right_answer_is_never_taken_for_evidence(read):
    assert "it has no `sources`" in read({"user_input": "Q", "response": "A", "reference": "R"})[0]


def test_other_things_in_a_log_are_not_taken_for_the_question_or_the_id(read):
    row = {"_id": {"$oid": "a"}, "query": {"k": 3}, "input": 120, "answer": "A", "sources": "S"}
    assert read(row) == [Record(sources=["S"], answer="A")]


def test_chosen_columns(read):
    expected = [Record(id="7", sources=["S"], answer="A")]
    assert read("Ticket,answer,input\n7,S,A", id="ticket", sources="answer", answer="input") == expected
    nested = {"id": "7", "run": {"docs": ["S"], "reply": "A"}}
    assert read(nested, sources="run.docs", answer="run.reply") == expected
    for content in (table(), ROWS):
        with pytest.raises(
            UnreadableFile, match=r"`question` \(as `typo`\).*`question`, `contexts`, `answer`"
        ):
            read(content, question="typo")


@pytest.mark.parametrize("name", WRITERS)
def test_a_missing_field_gets_one_message_that_lists_the_columns(tmp_path, name):
    path = export(tmp_path, name, [{"prompt": "secret", "docs\x7f": ["secret"], "reply": "secret"}] * 30)
    try:
        (message,) = read_records(path)
    except UnreadableFile as error:
        message = error
    assert "The columns found are `prompt`, `docs\\x7f`, `reply`." in str(message)
    assert "--column answer=NAME --column sources=NAME" in str(message)
    assert "secret" not in str(message)
    assert [record.answer for _, record in read_records(path, {"answer": "reply", "sources": "docs"})] == [
        "secret"
    ] * 30


def test_bad_rows_at_the_top_are_all_named_once_a_row_can_be_read(read, monkeypatch):
    monkeypatch.setattr(entries, "_MOST_HELD", 2)
    assert read("context,answer\n" + "S,\n" * 5 + "S,A\nS,")[1:] == [
        "line 3: `answer` is empty",
        "line 4: `answer` is empty",
        "line 4: 2 more after it cannot be read either",
        Record(sources=["S"], answer="A"),
        "line 8: `answer` is empty",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "save it as .xlsx or CSV"),
        (b"\x89PNG\r\n\x1a\n\0\0,\0", "The formats are"),
        ("Dear all\nhello\n", "The formats are"),
        (b"PK\x03\x04 and no more", "damaged workbook"),
        (b"PAR1 and no more", "Parquet file that is damaged"),
        ("answer,context,answer\na,b,c", "2 columns named `answer`"),
        ("Made by,Ann\n\nprompt,docs,reply\na,b,c", "found are `prompt`, `docs`, `reply`"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(read, content, message):
    with pytest.raises(UnreadableFile, match=message):
        read(content)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (b"one, two,three", "the header has 2 cells and this row has 3"),
        (b"one", "the header has 2 cells and this row has 1"),
        (b'S,"never closed', "a quoted cell does not end"),
        (b'S,"Hi," he said', "a quoted cell does not end"),
        (b"S,caf\xe9", "`answer` is not UTF-8"),
        (b"['one' 'tw,A", "`context` is a list that was cut short"),
    ],
)
def test_a_bad_row_loses_only_itself(read, bad, message):
    first, problem, *rest = read(b"context,answer\nS,1\n" + bad + b'\nS,2\nS,"3"\nS,4')
    assert problem.startswith(f"line 3: {message}")
    assert [record.answer for record in (first, *rest)] == list("1234")


def test_stray_quotation_marks_do_not_make_reading_quadratic(read, monkeypatch):
    taken, take = [], separated._Lines.__next__
    monkeypatch.setattr(separated._Lines, "__next__", lambda lines: taken.append(1) or take(lines))
    read("context,answer\n" + 'a","b\n' * 500)
    assert 500 < len(taken) < 1_010


def test_a_bad_cell_that_is_not_read_costs_nothing(read):
    assert read(b"context,answer,notes\nS,A,caf\xe9") == [Record(sources=["S"], answer="A")]


def test_an_empty_cell_of_sources_means_that_none_were_found(read):
    assert read("context,answer\n,A") == [Record(sources=[], answer="A")]


def test_a_conversation_in_a_cell(read, tmp_path):
    messages = [{"role": "user", "content": "Hi"}]
    for name in ("table.csv", "table.parquet", "book.xlsx"):
        ((_, record),) = read_records(export(tmp_path, name, [{"messages": messages, "answer": "Hello."}]))
        assert record.conversation.question == "Hi"


def test_limits(read, monkeypatch):
    assert read("context,answer\n" + "a" * 200_000 + ",A")[0].sources == ["a" * 200_000]
    monkeypatch.setattr(separated, "MAX_RECORD_CHARS", 1_000)
    with pytest.raises(UnreadableFile, match="line 2: no row ends within 1,000"):
        read('context,answer\n"' + "a\n" * 1_000)
    monkeypatch.setattr(json_files, "MAX_RECORD_CHARS", 100_000)
    assert read({"data": ROWS * 1_000}) == RECORDS * 1_000
    monkeypatch.setattr(json_files, "MAX_DOCUMENT_CHARS", 100_000)
    with pytest.raises(UnreadableFile, match="within 100,000"):
        read({"data": ROWS * 1_000})
    monkeypatch.setattr(workbooks, "MAX_UNPACKED_BYTES", 1_000)
    with pytest.raises(UnreadableFile, match="unpacks to more than"):
        read(workbook(a=[NAMES]))


def test_what_excel_does_to_cells(read):
    answers = [42, 0.1 + 0.2, datetime(2026, 3, 1), "a_x000D_\nb", "#N/A", "a" * 40_000, "=A1"]
    rows = [["Results"], [], ["ID", "context", "answer"], *([7.0, "S", answer] for answer in answers)]
    *good, error, cut, formula = read(workbook(a=rows))
    assert [(record.id, record.answer) for record in good] == [
        (7, "42"),
        (7, "0.3"),
        (7, "2026-03-01"),
        (7, "a\r\nb"),
    ]
    assert error == "row 8: `answer` is the error #N/A"
    assert cut.startswith("row 9: `answer` is cut off at Excel's 32,767")
    assert formula.startswith("row 10: `answer` is empty")


def test_every_visible_sheet_with_the_columns_is_read(tmp_path):
    rows = [["context", "answer"], ["S", "A"]]
    (tmp_path / "a").write_bytes(workbook(notes=[["Read me"]], May=rows, hidden=rows, June=rows))
    assert [place for place, _ in read_records(tmp_path / "a")] == [
        "sheet `May`, row 2",
        "sheet `June`, row 2",
    ]


def test_a_sheet_that_understates_its_size_is_read_to_its_end(read):
    source, changed = (
        zipfile.ZipFile(io.BytesIO(workbook(a=[["context", "answer"], ["S", "A"]]))),
        io.BytesIO(),
    )
    with zipfile.ZipFile(changed, "w") as book:
        for name in source.namelist():
            book.writestr(name, re.sub(rb'(<dimension ref=")A1:B2', rb"\1A1:A1", source.read(name)))
    assert read(changed.getvalue()) == [Record(sources=["S"], answer="A")]


def test_parquets_own_types(read):
    columns = {
        "id": [1.0, float("nan"), 3.0],
        "contexts": [[{"text": "S", "id": None}], None, []],
        "answer": pyarrow.array([b"A", b"B", b"\xff"]).view(pyarrow.string()),
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), file := io.BytesIO())
    first, second, third = read(file.getvalue())
    assert (first.id, first.sources[0].text, second) == (1, "S", Record(answer="B"))
    assert third.startswith("row 3: `answer` is not UTF-8")


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_through_a_pipe(monkeypatch, tmp_path, name):
    reading, writing = os.pipe()
    content = export(tmp_path, name, ROWS[1:]).read_bytes()

    def write():
        with open(writing, "wb") as pipe:
            pipe.write(content)

    with open(reading) as stdin, ThreadPoolExecutor() as pool:
        monkeypatch.setattr("sys.stdin", stdin)
        pool.submit(write)
        assert [record for _, record in read_records("-")] == RECORDS[1:]


@pytest.mark.parametrize("text", [json.dumps(ROWS[0]) + "\n", table()])
def test_a_row_of_a_live_pipe_is_read_at_once(monkeypatch, text):
    reading, writing = os.pipe()
    with open(reading) as stdin, ThreadPoolExecutor() as pool, open(writing, "wb", 0) as pipe:
        monkeypatch.setattr("sys.stdin", stdin)
        pipe.write(text.encode())
        assert pool.submit(next, read_records("-")).result(timeout=60)[1] == RECORDS[0]


@pytest.mark.parametrize("name", ["lines.jsonl", "array.json", "table.csv", "table.parquet"])
def test_a_large_file_is_not_held_in_memory(tmp_path, name):
    rows = [{"contexts": [os.urandom(10_000).hex()], "answer": "A"} for _ in range(1_000)]
    path = export(tmp_path, name, rows)
    if name == "table.parquet":  # a page is read whole
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path, write_batch_size=16)
    tracemalloc.start()
    arrow_peak = max(pyarrow.total_allocated_bytes() for _ in read_records(path))
    peak = tracemalloc.get_traced_memory()[1] + arrow_peak
    tracemalloc.stop()
    assert peak < path.stat().st_size / 2
