"""The HTML report: one file with no scripts, written a record at a time."""

from importlib.resources import files
from typing import Any, TextIO, cast

from jinja2 import Environment

from groundwire.services.report.pieces import answer_pieces, source_pieces
from groundwire.streaming.events import Offsets
from groundwire.streaming.files.records import Record, Result


class Page:
    def __init__(self, file: TextIO, title: str, unit: Offsets) -> None:
        self._file, self._unit = file, unit
        template = files(__package__).joinpath("page.html").read_text("utf-8")
        environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
        self._macros = cast(Any, environment.from_string(template).module)
        file.write(self._macros.head(title))

    def add(self, name: str, record: Record, result: Result) -> None:
        evidence = [found for span in result.spans for found in span.evidence]
        conversation = record.conversation
        sources = [
            (source, source_pieces(text, [found for found in evidence if found.source == source], self._unit))
            for source, text, *_ in conversation.sources
        ]
        answer = answer_pieces(record.answer, result.spans, result.release, self._unit)
        self._file.write(self._macros.record(name, conversation.question, answer, result, sources))

    def add_problem(self, problem: str) -> None:
        self._file.write(self._macros.problem(problem))

    def finish(self, tally: str) -> None:
        self._file.write(self._macros.foot(tally))
