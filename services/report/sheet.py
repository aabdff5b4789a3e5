"""Results as CSV, a row for each record, in which no text can act as a formula."""

import csv
import re
from typing import TextIO

from groundwire.services.report.terminal import one_line, printable
from groundwire.streaming.files.records import Record, Result

_COLUMNS = ("place", "id", "status", "score", "reason", "question", "answer", "flagged", "labels", "evidence")
_FORMULA_START = re.compile(r"""[\s"]*[=+\-@＝＋－＠]""")
_CALL = re.compile(r"\w\(|\w\|")  # of a function, or of another program
_OTHER_SEPARATORS = re.compile(r"([;\t\n])")


class Sheet:
    def __init__(self, file: TextIO) -> None:
        csv.writer(file).writerow(_COLUMNS)
        self._rows = csv.DictWriter(file, _COLUMNS, quoting=csv.QUOTE_NONNUMERIC)

    def add(self, place: str, record: Record, result: Result) -> None:
        """`flagged`, `labels` and `evidence` have a line for each span."""
        evidence = (
            " ".join(f"[{found.source}] {found.text}" for found in span.evidence) for span in result.spans
        )
        self._write(
            place=place,
            id=record.id,
            status=result.status,
            score=round(result.score, 4),
            reason=result.reason,
            question=record.conversation.question if record.messages else record.question,
            answer=record.answer,
            flagged="\n".join(one_line(span.text) for span in result.spans),
            labels="\n".join(span.label for span in result.spans),
            evidence="\n".join(map(one_line, evidence)),
        )

    def add_problem(self, problem: str) -> None:
        self._write(status="not checked", reason=problem)

    def _write(self, **cells: object) -> None:
        self._rows.writerow(
            {name: _inert(cell) if isinstance(cell, str) else cell for name, cell in cells.items()}
        )


def _inert(text: str) -> str:
    """A spreadsheet set to another separator ignores these quotes, and starts cells in mid-text."""
    text = printable(text)
    first, *rest = _OTHER_SEPARATORS.split(text)
    guarded = ("'" * bool(_FORMULA_START.match(piece) and _CALL.search(piece)) + piece for piece in rest)
    return "'" * bool(_FORMULA_START.match(text) or text.startswith("\t")) + first + "".join(guarded)
