"""Reads the values in a JSON or JSON Lines file one at a time, each with its line number."""

import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from groundwire.streaming.files.entries import MAX_RECORD_CHARS, NOT_UTF8, UNDECODED, BadEntry, UnreadableFile
from groundwire.streaming.files.opening import as_text, opened

MAX_DOCUMENT_CHARS = 256_000_000  # of an object that begins a file, as it may hold all the rows
_READ_CHARS = 1 << 16
_BETWEEN_VALUES = re.compile(r"[\s,\ufeff]*")  # files that were joined with `cat` keep their BOMs
_DECODER = json.JSONDecoder()


class Entry(NamedTuple):
    line: int
    value: dict[str, Any]


def read_objects(path: str | Path) -> Iterator[Entry | BadEntry]:
    with opened(path) as file:
        yield from Scanner(as_text(file)).entries()


class Scanner:
    """JSON Lines, one array, or pretty-printed objects. `head` is what was already read from the file.

    Reading goes on after a bad entry. Only one entry is in memory at a time.
    """

    def __init__(self, file: IO[str], head: str = "") -> None:
        self._file, self._line_ends = file, io.IncrementalNewlineDecoder(None, translate=True)
        self._text, self._at = self._line_ends.decode(head), 0
        self._line, self._column = 1, 0  # of `_at`

    def entries(self) -> Iterator[Entry | BadEntry]:
        in_array = in_lines = damaged = False
        while character := self._next_character():
            # Among JSON Lines, an array is one bad line.
            if character == ("]" if in_array else "[") and not in_lines:
                in_array = not in_array
                self._advance(self._at + 1)
                continue
            line, column = self._line, self._column
            most_chars = MAX_RECORD_CHARS if in_array or in_lines else MAX_DOCUMENT_CHARS
            in_lines |= character == "{" and not in_array
            try:
                value, end = self._decode(most_chars)
            except (ValueError, RecursionError) as error:
                if isinstance(error, UnreadableFile | UnicodeError):
                    raise
                problem = self._describe(error)
                last = self._skip_entry(column)
                if in_array or last > line:
                    problem += f"; skipped to the end of line {last}"
                yield BadEntry(line, problem)
                damaged = True
                continue
            if UNDECODED.search(self._text, self._at, end):
                yield BadEntry(line, NOT_UTF8)
            elif isinstance(value, dict):
                yield Entry(line, value)
            else:
                yield BadEntry(line, "expected a JSON object")
            self._advance(end)
        if in_array and not damaged:
            yield BadEntry(self._line, "the file ends before its array does")

    def _decode(self, most_chars: int) -> tuple[Any, int]:
        while True:
            try:
                return _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                held = len(self._text) - self._at
                # No token spans lines, so more text cannot mend a fault that has a line end after it.
                if self._text.find("\n", error.pos) >= 0:
                    raise
                if held >= most_chars:
                    raise UnreadableFile(
                        f"line {self._line}: no record ends within {most_chars:,} characters. "
                        "JSON Lines may be of any length."
                    ) from None
                if not self._extend(self._file.read(min(held, most_chars - held))):
                    raise

    def _describe(self, error: Exception) -> str:
        if not isinstance(error, json.JSONDecodeError):
            return "not JSON that can be read: nested too deeply, or a number is too long"
        if error.pos == self._at:
            return "not JSON: a record starts with `{`"
        line = self._line + self._text.count("\n", self._at, error.pos)
        column = error.colno if line > self._line else self._column + error.pos - self._at + 1
        fault = "the line ends inside a string" if self._text.startswith("\n", error.pos) else error.msg
        return f"not JSON: {fault.removesuffix(' at')} (line {line}, column {column})"

    def _skip_entry(self, column: int) -> int:
        """Passes the lines that are indented under a broken entry, or that close it. Returns the last."""
        while True:
            last = self._line
            while (end := self._text.find("\n", self._at)) < 0:
                self._advance(len(self._text))
                if not self._extend(self._file.readline(_READ_CHARS)):
                    return last
            self._advance(end + 1)
            following = self._next_character()
            if not following or (following not in "}]" and self._column <= column):
                return last

    def _next_character(self) -> str:
        while True:
            between = _BETWEEN_VALUES.match(self._text, self._at)
            assert between
            self._advance(between.end())
            if self._at < len(self._text):
                return self._text[self._at]
            if not self._extend(self._file.readline(_READ_CHARS)):
                return ""

    def _extend(self, text: str) -> bool:
        if text:
            self._text, self._at = self._text[self._at :] + self._line_ends.decode(text), 0
        return bool(text)

    def _advance(self, to: int) -> None:
        lines = self._text.count("\n", self._at, to)
        self._line += lines
        self._column = (
            to - self._text.rfind("\n", self._at, to) - 1 if lines else self._column + to - self._at
        )
        self._at = to
