"""The rows of JSON: its objects, or those that its only object holds."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from groundwire.streaming.files.entries import BadEntry, Row, UnreadableFile, quoted
from groundwire.streaming.files.fields import Columns
from groundwire.streaming.files.headers import column_names
from groundwire.streaming.files.json_files import Entry

_USUAL_WRAPPERS = ("data", "rows", "records", "results", "examples", "samples", "testCases", "goldens")
_DEEPEST_WRAPPER = 3

Rows = Iterator[Row | BadEntry]


def json_rows(entries: Iterator[Entry | BadEntry], columns: Columns) -> Rows:
    for first in entries:
        if isinstance(first, BadEntry):
            yield first
            continue
        held = _held_rows(first.value, columns)
        # A plain record does not wait for the next, which on a live pipe may be long in coming.
        following = list(islice(entries, 1)) if held else []
        if held and not any(isinstance(entry, Entry) for entry in following):
            yield from held
        else:
            following.insert(0, first)
        for entry in chain(following, entries):
            yield entry if isinstance(entry, BadEntry) else Row(*entry)


def _held_rows(whole: dict[str, Any], columns: Columns) -> Rows | None:
    answers = columns.matching(whole).get("answer", ())
    if any(not isinstance(whole.get(name), list | dict) for name in answers):
        return None
    if not answers:
        if _is_list_of(whole.get("columns"), str) and _is_list_of(whole.get("data"), list):
            return _split(column_names(whole["columns"]), whole["data"])
        lists = list(_lists(whole, _DEEPEST_WRAPPER))
        wrapped = [(name, rows) for name, rows in lists if _has_answers(rows, columns)]
        if wrapped := wrapped or [(name, rows) for name, rows in lists if name in _USUAL_WRAPPERS][:1]:
            return chain.from_iterable(
                _numbered(rows, f"{quoted(name)}, row" if len(wrapped) > 1 else "row")
                for name, rows in wrapped
            )
        if _is_list_of(by_index := list(whole.values()), dict) and _has_answers(by_index, columns):
            return _numbered(by_index)
    if whole and any(_is_list_of(list(whole.values()), kind) for kind in (list, dict)):
        return _by_column(whole)
    return None


def _is_list_of(value: object, kind: type) -> bool:
    return isinstance(value, list) and all(isinstance(item, kind) for item in value)


def _has_answers(rows: list[Any], columns: Columns) -> bool:
    return any(isinstance(row, dict) and "answer" in columns.matching(row) for row in rows)


def _lists(whole: dict[str, Any], depth: int) -> Iterator[tuple[str, list[Any]]]:
    for name, value in whole.items():
        if isinstance(value, list):
            yield name, value
        elif isinstance(value, dict) and depth > 1:
            yield from _lists(value, depth - 1)


def _numbered(rows: list[Any], unit: str = "row") -> Rows:
    for number, row in enumerate(rows, 1):
        yield (
            Row(number, row, unit)
            if isinstance(row, dict)
            else BadEntry(number, "expected a JSON object", unit)
        )


def _split(names: list[str], rows: list[list[Any]]) -> Rows:
    for number, cells in enumerate(rows, 1):
        if len(cells) < len(names):
            yield BadEntry(number, f"it has {len(cells)} values for {len(names)} columns", "row")
        else:
            yield Row(number, dict(zip(names, cells, strict=False)), "row")


def _by_column(whole: dict[str, Any]) -> Rows:
    """Each column is a list, or maps a row's index to its value."""
    if _is_list_of(list(whole.values()), list):
        lengths = {len(column): name for name, column in whole.items()}
        if len(lengths) > 1:
            found = ", ".join(f"{quoted(name)} has {length:,}" for length, name in islice(lengths.items(), 2))
            raise UnreadableFile(f"its columns differ in length: {found}")
        for number, cells in enumerate(zip(*whole.values(), strict=True), 1):
            yield Row(number, dict(zip(whole, cells, strict=True)), "row")
        return
    rows: dict[str, dict[str, Any]] = {}
    for name, column in whole.items():
        for index, value in column.items():
            rows.setdefault(index, {})[name] = value
    yield from _numbered(list(rows.values()))
