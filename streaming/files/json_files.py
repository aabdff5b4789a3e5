"""Reads the values in a JSON or JSON Lines file one at a time, each with its line number."""

import gzip
import io
import json
import lzma
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

MAX_RECORD_CHARS = 32_000_000
_READ_CHARS = 1 << 16
_DECOMPRESSORS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".xz": lzma.open}
_BETWEEN_VALUES = re.compile(r"[\s,\ufeff]*")  # files that were joined with `cat` keep their BOMs
_UNDECODED = re.compile("[\udc80-\udcff]")
_DECODER = json.JSONDecoder()


class UnreadableFile(ValueError):
    pass


class Entry(NamedTuple):
    line: int
    value: dict[str, Any]


class BadEntry(NamedTuple):
    """`problem` quotes nothing from the file."""

    line: int
    problem: str

    def __str__(self) -> str:
        return f"line {self.line}: {self.problem}"


def read_objects(path: str | Path) -> Iterator[Entry | BadEntry]:
    """JSON Lines, one array, or pretty-printed objects; `-` is standard input; `.gz` and `.xz` are unpacked.

    Reading goes on after a bad entry. Only one entry is in memory at a time.
    """
    try:
        with _open(path) as file:
            encoding = json.detect_encoding(file.peek(4)[:4])
            yield from _Scanner(io.TextIOWrapper(file, encoding, "surrogateescape")).entries()
    except (OSError, EOFError, UnicodeError, lzma.LZMAError, zlib.error) as error:
        raise UnreadableFile(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def _open(path: str | Path) -> Any:
    if path == "-":
        # The raw file, as a second buffer would wait to fill before passing on a line of a live pipe.
        return io.BufferedReader(getattr(sys.stdin.buffer, "raw", sys.stdin.buffer))
    return _DECOMPRESSORS.get(Path(path).suffix.lower(), open)(path, "rb")


class _Scanner:
    def __init__(self, file: IO[str]) -> None:
        self._file = file
        self._text, self._at = "", 0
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
            in_lines |= character == "{" and not in_array
            try:
                value, end = self._decode()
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
            if _UNDECODED.search(self._text, self._at, end):
                yield BadEntry(line, "not UTF-8: save the file as UTF-8")
            elif isinstance(value, dict):
                yield Entry(line, value)
            else:
                yield BadEntry(line, "expected a JSON object")
            self._advance(end)
        if in_array and not damaged:
            yield BadEntry(self._line, "the file ends before its array does")

    def _decode(self) -> tuple[Any, int]:
        while True:
            try:
                return _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                held = len(self._text) - self._at
                # No token spans lines, so more text cannot mend a fault that has a line end after it.
                if self._text.find("\n", error.pos) >= 0:
                    raise
                if held > MAX_RECORD_CHARS:
                    raise UnreadableFile(
                        f"line {self._line}: no record ends within {MAX_RECORD_CHARS:,} characters"
                    ) from None
                if not self._extend(self._file.read(held)):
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
            self._text, self._at = self._text[self._at :] + text, 0
        return bool(text)

    def _advance(self, to: int) -> None:
        lines = self._text.count("\n", self._at, to)
        self._line += lines
        self._column = (
            to - self._text.rfind("\n", self._at, to) - 1 if lines else self._column + to - self._at
        )
        self._at = to
