"""What every file reader yields: rows, and what is wrong with those that cannot be read."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

MAX_RECORD_CHARS = 32_000_000
NOT_UTF8 = "not UTF-8: save the file as UTF-8"
UNDECODED = re.compile("[\udc80-\udcff]")  # what `surrogateescape` makes of such bytes
_MOST_HELD = 10_000
_NUMBER = re.compile(r"\d+")

Read = TypeVar("Read")


class UnreadableFile(ValueError):
    pass


class Row(NamedTuple):
    line: int
    values: dict[str, Any]  # by the file's own column names
    unit: str = "line"  # what `line` counts
    in_cells: bool = False  # a cell's type says little: a list is text there, and a text may be a number

    @property
    def place(self) -> str:
        return f"{self.unit} {self.line}"


class BadCell(NamedTuple):
    """Stands for a value. It costs the row only if its column is read."""

    problem: str


class BadEntry(NamedTuple):
    """`problem` quotes nothing from the file but the names of its columns."""

    line: int
    problem: str
    unit: str = "line"
    advice: str = ""  # the same for many rows, so it is given once

    def __str__(self) -> str:
        return f"{self.unit} {self.line}: {self.problem}{'. ' * bool(self.advice)}{self.advice}"


class MissingField(ValueError):
    def __init__(self, problem: str, advice: str) -> None:
        super().__init__(problem)
        self.advice = advice


def quoted(name: str) -> str:
    """A name from a file, short and safe to print."""
    return f"`{repr(name[:40])[1:-1]}{'...' * (len(name) > 40)}`"


def parse_each(rows: Iterable[Row | BadEntry], parse: Callable[[Row], Read]) -> Iterator[Read | BadEntry]:
    """Until a row can be read, each kind of fault is named once: it is the file's rather than a row's."""
    named, advised = set[str](), set[str]()
    held: list[BadEntry] = []
    passed_over, any_read = 0, False
    for entry in (row if isinstance(row, BadEntry) else _parsed(row, parse) for row in rows):
        if not isinstance(entry, BadEntry):
            yield from held
            if passed_over:
                yield held[-1]._replace(problem=f"{passed_over:,} more after it cannot be read either")
            held, passed_over, any_read = [], 0, True
            yield entry
            continue
        if entry.problem in advised:
            entry = entry._replace(advice="")
        elif entry.advice:
            advised.add(entry.problem)
        if any_read:
            yield entry
        elif (kind := _NUMBER.sub("", entry.problem)) not in named:
            named.add(kind)
            yield entry
        elif len(held) < _MOST_HELD:
            held.append(entry)
        else:
            passed_over += 1


def _parsed(row: Row, parse: Callable[[Row], Read]) -> Read | BadEntry:
    try:
        return parse(row)
    except MissingField as error:
        return BadEntry(row.line, str(error), row.unit, error.advice)
    except ValueError as error:
        return BadEntry(row.line, str(error), row.unit)
    except RecursionError:
        return BadEntry(row.line, "it is nested too deeply", row.unit)
