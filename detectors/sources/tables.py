"""Reads Markdown and CSV tables line by line, so that a cell can be named by its column."""

from typing import NamedTuple

import regex

_PIPE_CELL = regex.compile(r"[^|]+")
_COMMA_CELL = regex.compile(r'"[^"]*"|[^,]+')
_COMMA_ROW = regex.compile(r"[^,]{1,40}(?:,(?! )[^,]{1,60})+")
_HEADING_CHARS = 40


class Cell(NamedTuple):
    label: str  # "Price: "
    start: int
    end: int


class Table:
    def __init__(self) -> None:
        self._labels: list[str] = []

    def read(self, line: str) -> list[Cell]:
        """The cells of a body row. Headers, rules and prose have none."""
        is_markdown = line.startswith("|")
        if not is_markdown and not _COMMA_ROW.fullmatch(line):
            self._labels = []
            return []
        if not any(map(str.isalnum, line)):
            return []
        cells = list((_PIPE_CELL if is_markdown else _COMMA_CELL).finditer(line))
        if len(cells) != len(self._labels):
            if not self._labels and (is_markdown or not any(map(str.isdigit, line))):
                headings = (cell.group().strip(' *"').replace("_", " ")[:_HEADING_CHARS] for cell in cells)
                self._labels = [f"{heading}: " if heading else "" for heading in headings]
            return []
        return [
            Cell(label, cell.end() - len(cell.group().lstrip()), cell.start() + len(cell.group().rstrip()))
            for label, cell in zip(self._labels, cells, strict=True)
            if cell.group().strip()
        ]
