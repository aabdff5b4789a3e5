"""Reads Markdown, CSV and TSV tables line by line, so that a cell can be named by its column."""

from typing import NamedTuple

import regex

_PIPE_CELL = regex.compile(r"(?<=\|)(?:[^|]+|(?=\|))")
# A row's pattern and its cells'. One tab or semicolon is more often a bullet's or a sentence's.
_DELIMITED = [
    (
        regex.compile(rf"[^{mark}]{{1,40}}(?:{mark}(?! )[^{mark}]{{0,60}}){{{least},}}(?<!{mark})"),
        regex.compile(rf'(?<=^|{mark})(?:"[^"]*"|[^{mark}]*)'),
    )
    for mark, least in (("\t", 2), (";", 2), (",", 1))
]
_DATA = regex.compile(r"(?<!\d)(?!(?:19|20)\d\d\b)\d")  # a year may head a column
_HEADING_CHARS = 40


def cell_pattern(line: str) -> regex.Pattern[str] | None:
    """None where the line is no table's."""
    if line.startswith("|"):
        return _PIPE_CELL
    return next((cell for row, cell in _DELIMITED if row.fullmatch(line)), None)


class Cell(NamedTuple):
    label: str  # "Price: "
    start: int
    end: int


class Table:
    def __init__(self) -> None:
        self._labels: list[str] = []
        self.rows = 0  # of the body, so far

    def read(self, line: str, gap: str) -> list[Cell]:
        """The cells of a body row. Headers, rules and prose have none. `gap` is the white space before."""
        pattern = cell_pattern(line)
        if not pattern or gap.count("\n") > 1:
            self._labels, self.rows = [], 0
        if not pattern or not line.strip("|-: "):
            return []
        cells = list(pattern.finditer(line))
        if len(cells) != len(self._labels):
            if not self._labels and (pattern is _PIPE_CELL or not _DATA.search(line)):
                headings = (cell.group().strip(' *"').replace("_", " ")[:_HEADING_CHARS] for cell in cells)
                self._labels = [f"{heading}: " if heading else "" for heading in headings]
            return []
        self.rows += 1
        return [
            Cell(label, cell.end() - len(cell.group().lstrip()), cell.start() + len(cell.group().rstrip()))
            for label, cell in zip(self._labels, cells, strict=True)
            if cell.group().strip()
        ]
