"""What `groundwire check` shows as it goes: results on standard output, all else on standard error."""

import io
import json
from collections import Counter
from time import monotonic
from typing import Self

import msgspec
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn, TimeRemainingColumn
from rich.text import Text

from groundwire.services.report.page import Page
from groundwire.services.report.sheet import Sheet
from groundwire.services.report.terminal import marked_answer, one_line, status_line, tally
from groundwire.streaming.events import Offsets, Status
from groundwire.streaming.files.records import Record, Result

_LOG_SECONDS = 15


class RunReport:
    def __init__(
        self, *, as_json: bool, unit: Offsets, page: Page | None, sheet: Sheet | None, total: int | None
    ) -> None:
        self.statuses: Counter[Status] = Counter()
        self.problems = 0
        self._as_json, self._unit, self._page, self._sheet = as_json, unit, page, sheet
        self._log, out = Console(stderr=True, soft_wrap=True), Console(soft_wrap=True)
        if isinstance(out.file, io.TextIOWrapper):  # its encoding may lack some of an answer's characters
            out.file.reconfigure(errors="backslashreplace")
        # On one screen, results must go through the console that redraws the bar.
        self._out = self._log if out.file.isatty() and self._log.file.isatty() else out
        columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TimeRemainingColumn()
        self._bar = Progress(
            "Checking",
            *columns,
            console=self._log,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=2,
            disable=not self._log.is_terminal,
        )
        self._task = self._bar.add_task("", total=total)
        self._logged = monotonic()

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()
        summary = tally(self.statuses, self.problems) + ("; stopped early" if error else "")
        self._log.print(Text(summary))
        if self._page:
            self._page.finish(summary)

    def add(self, place: str, record: Record, result: Result) -> None:
        name = place if record.id is None else str(record.id)
        if self._as_json:
            # In ASCII, so that no character of an answer can act on a terminal or end the line.
            self._out.out(json.dumps(msgspec.to_builtins(result), separators=(",", ":")), highlight=False)
        else:
            answer = marked_answer(record.answer, result.spans, result.release, self._unit)
            self._out.print(
                Text.assemble((one_line(name), "bold"), "  ", status_line(result), "\n", answer, "\n")
            )
        if self._page:
            self._page.add(name, record, result)
        if self._sheet:
            self._sheet.add(place, record, result)
        self.statuses[result.status] += 1
        self._bar.advance(self._task)
        if self._bar.disable and monotonic() - self._logged > _LOG_SECONDS:
            self._logged = monotonic()
            self._log.print(Text(f"{tally(self.statuses, self.problems)} so far"))

    def add_problem(self, problem: str) -> None:
        self.problems += 1
        self._bar.advance(self._task)
        self._log.print(Text.assemble(("error: ", "bold red"), one_line(problem)))
        if self._page:
            self._page.add_problem(problem)
        if self._sheet:
            self._sheet.add_problem(problem)
