"""Reads CSV, TSV and their like a row at a time."""

import csv
from collections import deque
from collections.abc import Iterator, Sequence
from typing import IO, Self

from groundwire.streaming.files.entries import (
    MAX_RECORD_CHARS,
    NOT_UTF8,
    UNDECODED,
    BadCell,
    BadEntry,
    Row,
    UnreadableFile,
)
from groundwire.streaming.files.fields import Columns
from groundwire.streaming.files.headers import column_names, require_header

_SEPARATORS = ",;\t|"


def ways_to_split(line: str) -> dict[str, list[str]]:
    """The names that the line has as a header, with each separator."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_CHARS))
    return {
        separator: column_names(next(csv.reader([line], delimiter=separator, skipinitialspace=True), ()))
        for separator in _SEPARATORS
    }


def read_separated(
    file: IO[str], head: Sequence[str], separator: str, columns: Columns
) -> Iterator[Row | BadEntry]:
    """`head` is the lines already read, of which the last is the header."""
    lines = _Lines(file, head[-1], len(head))
    # Elsewhere a space at the start of a cell is part of its text, and offsets count it.
    is_spaced = f"{separator} " in head[-1]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=is_spaced, strict=True)
    try:
        header = next(reader)
    except csv.Error:
        raise UnreadableFile(f"line {len(head)}: a quotation mark in the header is not closed") from None
    names = column_names(header)
    require_header(names, columns)
    while True:
        line = lines.begin_row()
        try:
            cells = next(reader, None)
        except csv.Error:
            last = lines.retry_after_first()
            skipped = f"; skipped to the end of line {last}" * (last > line)
            yield BadEntry(
                line, f'a quoted cell does not end where it should: write "" for a " in it{skipped}'
            )
            continue
        if cells is None:
            return
        if not any(map(str.strip, cells)):
            continue
        is_shifted = len(cells) > len(header) and any(map(str.strip, cells[len(names) :]))
        if is_shifted or len(cells) < len(names):
            counts = f"the header has {len(header)} cells and this row has {len(cells)}"
            yield BadEntry(line, f"{counts}: put quotes round a text with a separator or a line break in it")
        else:
            values = (BadCell(NOT_UTF8) if UNDECODED.search(cell) else cell for cell in cells)
            yield Row(line, dict(zip(names, values, strict=False)), in_cells=True)


class _Lines:
    """Keeps the lines of the row being read: a stray quotation mark must not take later rows with it."""

    def __init__(self, file: IO[str], first: str, number: int) -> None:
        self._file, self._waiting = file, deque([first])
        self._next_number = self._retried_until = number
        self._row: list[str] = []
        self._chars = 0

    def begin_row(self) -> int:
        self._row, self._chars = [], 0
        return self._next_number

    def retry_after_first(self) -> int:
        """Returns the last line that is given up. None is read more than twice, so time stays linear."""
        first = self._next_number - len(self._row)
        resumed = min(max(first + 1, self._retried_until), self._next_number)
        self._waiting.extendleft(reversed(self._row[resumed - first :]))
        self._retried_until, self._next_number = max(self._retried_until, self._next_number), resumed
        return resumed - 1

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        line = self._waiting.popleft() if self._waiting else self._file.readline(MAX_RECORD_CHARS + 1)
        if not line:
            raise StopIteration
        self._chars += len(line)
        if self._chars > MAX_RECORD_CHARS:
            first = self._next_number - len(self._row)
            raise UnreadableFile(f"line {first}: no row ends within {MAX_RECORD_CHARS:,} characters")
        self._row.append(line)
        self._next_number += 1
        return line
