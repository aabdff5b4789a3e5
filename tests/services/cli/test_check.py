import csv
import json
from html.parser import HTMLParser
from pathlib import Path

import pytest
from click.testing import CliRunner

from benchmarks.rigs.scripted import scripted_transport
from groundwire.services.cli.main import main

GOOD = {"id": "good", "sources": "The bridge opened in 1932.", "answer": "It opened in 1932."}
WRONG = {"id": "wrong", "sources": ["The 🌉 opened in 1932. It is red."], "answer": "Hi 🌉. In 1958. Bye."}
BARE = {"sources": [], "answer": "Hi."}


def check(*rows, options=()):
    text = "\n".join(row if isinstance(row, str) else json.dumps(row) for row in rows)
    return CliRunner().invoke(main, ["check", "-", *options], input=text, catch_exceptions=False)


def results(run):
    return [json.loads(line) for line in run.stdout.splitlines()]


@pytest.fixture
def scripted(monkeypatch):
    monkeypatch.setattr("groundwire.services.guard._load_embedded", lambda *_: scripted_transport("1958"))


def test_json_has_one_line_for_each_record_in_order(scripted):
    run = check(WRONG, GOOD, BARE, options=["--json", "--offsets", "utf16"])
    wrong, good, bare = results(run)
    assert list(wrong) == ["id", "status", "score", "release", "reason", "spans", "citations"]
    assert (wrong["spans"][0]["start"], good["status"], bare["reason"]) == (10, "grounded", "no_sources")
    assert run.exit_code == 0
    assert run.stderr == "3 records checked: 1 flagged, 1 grounded, 1 unverified\n"


def test_a_bad_record_is_named_and_the_others_go_on(scripted):
    run = check("oops", GOOD, "", {"sources": [], "response": 7}, WRONG, options=["--json"])
    assert [result["id"] for result in results(run)] == ["good", "wrong"]
    assert "standard input, line 1: not JSON" in run.stderr
    assert "standard input, line 4: `response`: Expected `str`" in run.stderr
    assert run.exit_code == 2


@pytest.mark.parametrize(
    ("row", "options", "status"),
    [
        (GOOD, ["--fail-on", "flagged"], 0),
        (WRONG, ["--fail-on", "flagged"], 1),
        (WRONG, ["--fail-on", "flagged", "--policy", "block"], 1),
        (WRONG, ["--fail-on", "flagged", "--threshold", "0.95"], 0),
        (BARE, ["--fail-on", "flagged"], 0),
        (BARE, ["--fail-on", "flagged", "--fail-on", "unverified"], 1),
        (GOOD, ["--chunk", "0"], 2),
        (GOOD, ["--threshold", "nan"], 2),
    ],
)
def test_exit_status(scripted, row, options, status):
    assert check(row, options=options).exit_code == status


def test_files_that_cannot_be_used(scripted, tmp_path):
    path = tmp_path / "a.jsonl.gz"
    path.write_text(json.dumps(GOOD))
    for arguments, message in [
        ([tmp_path / "absent"], "does not exist"),
        ([path], "cannot read"),
        ([path, "--html", path], "overwrite"),
        ([path, "--csv", path], "overwrite"),
        ([path, "--csv", tmp_path / "out", "--html", tmp_path / "out"], "overwrite"),
        ([path, "--column", "reply=answer"], "FIELD is one of"),
        ([path, "--column", "answer=a", "--column", "answer=b"], "given twice"),
        ([path, "--html", tmp_path / "absent" / "a.html"], "cannot write"),
    ]:
        run = CliRunner().invoke(main, ["check", *map(str, arguments)])
        assert (run.exit_code, message in run.stderr) == (2, True)
    assert json.loads(path.read_text()) == GOOD


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_text_cannot_act_on_the_terminal(scripted, options):
    nasty = "\x1b]0;title\x07 \x9b2J \u202e \ud83c [bold]:smile:"
    run = check(
        {"id": nasty, "sources": [{"id": nasty, "text": nasty}], "answer": f"{nasty} 1958"}, options=options
    )
    assert not set("\x1b\x07\x9b\u202e") & set(run.stdout)
    assert "[bold]:smile: 1958" in run.stdout or results(run)[0]["id"] == nasty


def test_output_that_is_not_utf8_gets_escapes(scripted):
    run = CliRunner(charset="ascii").invoke(main, ["check", "-"], input=json.dumps(WRONG))
    assert (run.exit_code, run.stdout.splitlines()[1]) == (0, r"Hi \U0001f309. In 1958. Bye.")


def test_people_see_spans_and_evidence(scripted):
    assert check(WRONG).stdout.splitlines()[:4] == [
        "wrong  flagged (score 0.90)",
        "Hi 🌉. In 1958. Bye.",
        '  contradicted "1958" (0.90)',
        "    [0] The 🌉 opened in 1932.",
    ]


def test_a_workbook_is_checked_and_its_rows_are_named(scripted):
    path = Path(__file__).parents[2] / "streaming/files/exports/ragas.xlsx"
    run = CliRunner().invoke(main, ["check", str(path)])
    assert (run.exit_code, run.stdout.splitlines()[0]) == (0, "row 2  grounded (score 0.05)")


def test_a_missing_column_is_one_message_and_can_be_chosen(scripted):
    lines = ["docs;reply", *["In 1932.;In 1958."] * 20]
    run = check(*lines)
    assert (run.exit_code, run.stderr.count("error:")) == (2, 1)
    assert "The columns found are `docs`, `reply`." in run.stderr
    run = check(*lines, options=["--json", "--column", "sources=docs", "--column", "answer=reply"])
    assert [result["status"] for result in results(run)] == ["flagged"] * 20


def test_half_a_surrogate_pair_costs_no_record(scripted, tmp_path):
    half = "\ud83c"
    odd = [
        GOOD | {half: 1, "policy": half},
        {"id": half, "sources": [{"id": half, "text": f"{half} a.", half: 1}], "answer": f"{half} 1958"},
        {"messages": [{"role": "user", "content": half, half: 1}], "answer": "Hi."},
    ]
    run = check(
        *odd, options=["--json", "--csv", str(tmp_path / "a.csv"), "--html", str(tmp_path / "a.html")]
    )
    assert [result["status"] for result in results(run)] == ["grounded", "flagged", "grounded"]


@pytest.mark.parametrize("depth", [200, 400, 800, 900, 950, 5_000])
def test_a_deeply_nested_source_costs_no_other_record(scripted, tmp_path, depth):
    deep = '{"answer": "Hi.", "sources": [{"text": ' + "[" * depth + "]" * depth + "}]}"
    run = check(GOOD, deep, WRONG, options=["--json", "--html", str(tmp_path / "a.html")])
    assert [result["id"] for result in results(run) if result["id"]] == ["good", "wrong"]


def sheet(tmp_path, *rows, separator=","):
    check(*rows, options=["--csv", str(tmp_path / "results.csv")])
    with (tmp_path / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, delimiter=separator))


def test_csv_has_a_row_for_each_record_read_or_not(scripted, tmp_path):
    header, *rows = sheet(tmp_path, WRONG, "oops", BARE)
    found = {row[2]: dict(zip(header, row, strict=True)) for row in rows}
    assert found["flagged"] == {
        "place": "line 1",
        "id": "wrong",
        "status": "flagged",
        "score": "0.9",
        "reason": "",
        "question": "",
        "answer": WRONG["answer"],
        "flagged": "1958",
        "labels": "contradicted",
        "evidence": "[0] The 🌉 opened in 1932.",
    }
    assert "line 2: not JSON" in found["not checked"]["reason"]
    assert found["unverified"]["reason"] == "no_sources"


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("start", ["", " ", "\t", "\r", "\n", "a;", 'a;"', "a\t", "a\n", 'a",', "\x1b"])
def test_text_stays_text_in_a_spreadsheet(scripted, tmp_path, start, separator):
    texts = [f"{start}{sign}SUM(1)" for sign in "=+-@"]
    rows = [{"id": text, "question": text, "sources": [text], "answer": f"{text} 1958"} for text in texts]
    cells = [cell for row in sheet(tmp_path, *rows, separator=separator) for cell in row]
    assert "".join(cells).count("SUM(1)") >= 3 * len(texts)
    assert [cell for cell in cells if cell.strip().startswith(tuple("=+-@")) or "\x1b" in cell] == []


def test_a_list_in_an_answer_is_left_as_it_is(scripted, tmp_path):
    answer = "Bring:\n- a towel (large)\n- 2 coins"
    assert sheet(tmp_path, GOOD | {"answer": answer})[1][6] == answer


class Marks(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.texts, self._open = set(), {}, None
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self._open = dict(attributes).get("class")

    def handle_endtag(self, tag):
        self._open = None

    def handle_data(self, data):
        self.texts.setdefault(self._open, []).append(data)


@pytest.mark.parametrize("unit", ["chars", "utf16", "utf8"])
def test_the_report_marks_spans_and_evidence_and_keeps_text_as_text(scripted, tmp_path, unit):
    markup = "<script>alert(1)</script><img src=x>"
    hostile = {
        "id": markup,
        "question": markup,
        "sources": [{"id": markup, "text": markup}],
        "answer": markup,
    }
    options = ["--html", str(tmp_path / "report.html"), "--offsets", unit, "--policy", "block"]
    check(WRONG, hostile, "oops", options=options)
    page = Marks((tmp_path / "report.html").read_text("utf-8"))
    assert page.texts["contradicted"] == ["1958"]
    assert page.texts["evidence"] == ["The 🌉 opened in 1932."]
    assert page.texts["withheld"] == [" In ", ". Bye."]
    assert markup in page.texts["answer text"]
    assert not {"script", "img"} & page.tags
    assert page.texts["tally"][0].startswith("2 records checked: 1 blocked, 1 grounded; 1 could not be read")


def test_real_models_give_the_same_spans_however_records_are_fed(tiny, cases):
    def spans(*options):
        run = check(*list(cases.values())[:4], options=["--json", "--bundle", str(tiny.folder), *options])
        return [(row["id"], [(s["start"], s["end"]) for s in row["spans"]]) for row in results(run)]

    together = spans()
    assert any(found for _, found in together)
    assert together == spans("--chunk", "3", "--in-flight", "1")


def test_a_wrong_bundle_is_named(tmp_path):
    run = check(GOOD, options=["--bundle", str(tmp_path)])
    assert (run.exit_code, "is not a bundle" in run.stderr) == (2, True)
