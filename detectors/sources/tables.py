"""Reads Markdown and CSV tables line by line, so that a cell can be named by its column."""

from typing import NamedTuple

import regex

_PIPE_CELL = regex.compile(r"(?<=\|)(?:[^|]+|(?=\|))")
_COMMA_CELL = regex.compile(r'(?<=^|,)(?:"[^"]*"|[^,]*)')
_COMMA_ROW = regex.compile(r"[^,]{1,40}(?:,(?! )[^,]{0,60})+(?<!,)")
_DATA = regex.compile(r"(?<!\d)(?!(?:19|20)\d\d\b)\d")  # a year may head a column
_HEADING_CHARS = 40
_TICKS = dict.fromkeys("✅✓✔☑", "yes") | dict.fromkeys("❌✗✘✖", "no")


def read_tick(cell: str) -> str:
    """A cell's text, or the word that its tick or cross stands for."""
    return _TICKS.get(cell.rstrip("\ufe0f"), cell)


class Cell(NamedTuple):
    label: str  # "Price: "
    start: int
    end: int


class Table:
    def __init__(self) -> None:
        self._labels: list[str] = []

    def read(self, line: str, gap: str) -> list[Cell]:
        """The cells of a body row. Headers, rules and prose have none. `gap` is the white space before."""
        is_markdown = line.startswith("|")
        is_row = is_markdown or _COMMA_ROW.fullmatch(line)
        if not is_row or gap.count("\n") > 1:
            self._labels = []
        if not is_row or not line.strip("|-: "):
            return []
        cells = list((_PIPE_CELL if is_markdown else _COMMA_CELL).finditer(line))
        if len(cells) != len(self._labels):
            if not self._labels and (is_markdown or not _DATA.search(line)):
                headings = (cell.group().strip(' *"').replace("_", " ")[:_HEADING_CHARS] for cell in cells)
                self._labels = [f"{heading}: " if heading else "" for heading in headings]
            return []
        return [
            Cell(label, cell.end() - len(cell.group().lstrip()), cell.start() + len(cell.group().rstrip()))
            for label, cell in zip(self._labels, cells, strict=True)
            if cell.group().strip()
        ]
