"""Finds a table's header among the rows at its top, which may be a title or notes."""

from collections import Counter
from collections.abc import Iterable, Sequence

from groundwire.streaming.files.entries import UnreadableFile, quoted
from groundwire.streaming.files.fields import Columns

MOST_ROWS_ABOVE = 50
_LONG_NAME = 60
FORMATS = "The formats are JSON Lines, JSON, CSV, TSV, Parquet and .xlsx."


def column_names(cells: Iterable[object]) -> list[str]:
    """Without the unnamed ones at the end."""
    names = [cell.strip() if isinstance(cell, str) else "" for cell in cells]
    while names and not names[-1]:
        names.pop()
    return names


def require_header(names: Sequence[str], columns: Columns) -> None:
    if columns.lacking(names):
        raise no_header([names], columns)
    counts = Counter(names)
    for own in columns.matching(names).values():
        if counts[own[0]] > 1:
            raise UnreadableFile(f"it has {counts[own[0]]} columns named {quoted(own[0])}: rename the others")


def no_header(tried: Sequence[Sequence[str]], columns: Columns) -> UnreadableFile:
    """Lists the row that is likeliest to be the header: known names, else the first with several."""

    def likeness(names: Sequence[str]) -> tuple[int, int]:
        is_like_names = all(len(name) <= _LONG_NAME and not name.endswith((".", "?")) for name in names)
        return len(columns.matching(names)), is_like_names * min(sum(map(bool, names)), 3)

    names = max(tried, key=likeness)
    lacking = columns.lacking(names)
    return UnreadableFile(
        f"it has no column for {columns.describe(lacking)}. {columns.advice(lacking, names)}"
    )
