"""Chooses a file's reader by what is in it."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from groundwire.streaming.files.entries import UNDECODED, BadEntry, Row, UnreadableFile
from groundwire.streaming.files.fields import Columns
from groundwire.streaming.files.headers import FORMATS, MOST_ROWS_ABOVE, no_header
from groundwire.streaming.files.json_files import Scanner
from groundwire.streaming.files.json_tables import json_rows
from groundwire.streaming.files.opening import as_text, inner_suffix, opened
from groundwire.streaming.files.separated import read_separated, ways_to_split

_PARQUET, _ZIP, _OLD_OFFICE = b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_JSON_SUFFIXES, _TABLE_SUFFIXES = (".json", ".jsonl", ".ndjson"), (".csv", ".tsv")
_HEADER_CHARS = 1 << 16
_JSON_START = re.compile(r"[\s\ufeff]*[{\[]")
_CONTROLS = re.compile("[\x00-\x08]")


def read_rows(path: str | Path, columns: Columns) -> Iterator[Row | BadEntry]:
    """Reading goes on after a bad row. Raises `UnreadableFile`."""
    with opened(path) as file:
        # JSON has no header to look in: a row may leave out a key that others have.
        unseen, any_whole = dict(columns.chosen), None
        for row in _rows(file, inner_suffix(path), columns):
            if unseen and isinstance(row, Row):
                found = columns.matching(row.values)
                unseen = {field: name for field, name in unseen.items() if field not in found}
                any_whole = (
                    row if {"answer", "sources"}.isdisjoint(columns.lacking(row.values)) else any_whole
                )
            yield row
        if unseen and any_whole:
            advice = columns.advice(list(unseen), any_whole.values)
            raise UnreadableFile(f"no row has {columns.describe(unseen)}. {advice}")


def _rows(file: io.BufferedReader, suffix: str, columns: Columns) -> Iterator[Row | BadEntry]:
    # The light client has neither pyarrow nor openpyxl, and they are slow to import.
    magic = file.peek(4)[:4]
    if magic == _PARQUET:
        from groundwire.streaming.files.parquet import read_parquet

        return read_parquet(_seekable(file), columns)
    if magic == _ZIP:
        from groundwire.streaming.files.workbooks import read_workbook

        return read_workbook(_seekable(file), columns)
    if magic == _OLD_OFFICE:
        raise UnreadableFile(
            "it is an .xls workbook, or has a password: save it as .xlsx or CSV, without one"
        )
    return _text_rows(as_text(file), suffix, columns)


def _seekable(file: io.BufferedReader) -> IO[bytes]:
    """Both formats keep their index at the end."""
    return file if file.seekable() else io.BytesIO(file.read())


def _text_rows(text: IO[str], suffix: str, columns: Columns) -> Iterator[Row | BadEntry]:
    """It is JSON or a table, by which comes first: an opening bracket or a header."""
    head: list[str] = []
    tried: list[list[str]] = []
    while len(head) <= MOST_ROWS_ABOVE and (line := text.readline(_HEADER_CHARS)):
        head.append(line)
        if _JSON_START.match(line) and suffix not in _TABLE_SUFFIXES:  # there, a title may be in brackets
            break
        for separator, names in ways_to_split(line).items():
            if not columns.lacking(names):
                return read_separated(text, head, separator, columns)
            tried += [names] * (len(names) > 1)
    else:
        if "".join(head).strip() and suffix not in _JSON_SUFFIXES:
            if not tried or _CONTROLS.search(head[0]) or UNDECODED.search(head[0][:4]):
                raise UnreadableFile(f"it has neither JSON nor a row of column names at its top. {FORMATS}")
            raise no_header(tried, columns)
    return json_rows(Scanner(text, "".join(head)).entries(), columns)
