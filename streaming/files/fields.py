"""Which of a file's columns holds each field of a record."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from groundwire.streaming.files.cells import cell_value, is_blank, split_at_bars
from groundwire.streaming.files.entries import BadCell, MissingField, Row, quoted

# The first that has a value is read. Letter case, spaces and punctuation do not count.
FIELD_NAMES = {
    "id": ("id", "context.span_id"),
    "question": ("question", "user_input", "query", "input"),
    "sources": (
        "sources",
        "retrieved_contexts",
        "contexts",
        "retrieval_context",
        "source_nodes",
        "source_documents",
        "context",
        "reference",
    ),
    "messages": ("messages",),
    "pasted_context": ("pasted_context",),
    "answer": ("answer", "response", "actual_output", "output"),
    "faithful": ("faithful",),
    "spans": ("spans",),
    "unsure": ("unsure",),
    "weight": ("weight",),
    "group": ("group",),
    "task": ("task",),
    "split": ("split",),
}
# Azure's results. Where a target was run, what it gave is what was evaluated.
_PREFIXES = ("", "outputs.", "inputs.")
_NOT_COUNTED = re.compile(r"[\W_]+")
_MOST_LISTED = 40


class Fields(NamedTuple):
    values: dict[str, Any]
    names: dict[str, str]  # of their columns


class Columns:
    """The fields that a command reads, and the columns that the user has `chosen` for some of them."""

    def __init__(self, fields: Iterable[str], chosen: Mapping[str, str]) -> None:
        self._fields = tuple(fields)
        self.chosen = {field: name for field, name in chosen.items() if field in self._fields}
        self._matching = lru_cache(maxsize=64)(self._match)

    def matching(self, names: Iterable[str]) -> dict[str, list[str]]:
        """For each field that has any, its columns, the best first."""
        return self._matching(tuple(names))

    def _match(self, names: tuple[str, ...]) -> dict[str, list[str]]:
        by_key: dict[str, list[str]] = {}
        for name in names:
            by_key.setdefault(_key(name), []).append(name)

        def spelt_like(wanted: str) -> list[str]:
            return sorted(by_key.get(_key(wanted), ()), key=lambda name: name != wanted)

        found = {}
        for field in self._fields:
            if chosen := self.chosen.get(field):
                # With a dot, it may be a path into the objects of a column.
                found[field] = spelt_like(chosen)[:1] or [chosen] * (chosen.partition(".")[0] in names)
            else:
                usual = (prefix + name for prefix in _PREFIXES for name in FIELD_NAMES[field])
                found[field] = [
                    name for one in usual for name in spelt_like(one) if name not in self.chosen.values()
                ]
        # To Phoenix, `reference` is what was retrieved. To others it is the right answer, and no evidence.
        if "sources" not in self.chosen and not any(_is(name, "output") for name in found["answer"][:1]):
            found["sources"] = [name for name in found["sources"] if not _is(name, "reference")]
        return {field: own for field, own in found.items() if own}

    def lacking(self, names: Iterable[str]) -> list[str]:
        """The fields that a table with this header needs and has no column for."""
        found = self.matching(names)
        return [field for field in dict.fromkeys([*_required(found), *self.chosen]) if field not in found]

    def advice(self, lacking: Sequence[str], names: Iterable[str]) -> str:
        listed = [quoted(name) for name in names if name]
        more = f" and {len(listed) - _MOST_LISTED:,} more" * (len(listed) > _MOST_LISTED)
        options = " ".join(f"--column {field}=NAME" for field in lacking)
        found = ", ".join(listed[:_MOST_LISTED]) or "none"
        return f"The columns found are {found}{more}. Choose with {options}."

    def describe(self, fields: Iterable[str]) -> str:
        return " or ".join(
            f"`{field}`" + (f" (as {quoted(self.chosen[field])})" if field in self.chosen else "")
            for field in fields
        )

    def read(self, row: Row) -> Fields:
        """Raises `ValueError`."""
        found, fields = self.matching(row.values), Fields({}, {})
        for field, names in found.items():
            for name in names:
                value = _at(row.values, name)
                if isinstance(value, BadCell):
                    raise ValueError(f"{quoted(name)} is {value.problem}")
                if is_blank(value, row.in_cells) or self._is_namesake(field, name, value, row):
                    continue
                try:
                    fields.values[field] = self._value(field, name, value, row)
                except ValueError as error:
                    raise ValueError(f"{quoted(name)} {error}") from None
                fields.names[field] = quoted(name)[1:-1]
                break
        if row.in_cells and "sources" in found:  # an empty cell is how a table says that nothing was found
            fields.values.setdefault("sources", [])
        if lacking := [field for field in _required(fields.values) if field not in fields.values]:
            empty = [quoted(found[field][0]) for field in lacking if field in found]
            problem = f"{empty[0]} is empty" if empty else f"it has no {self.describe(lacking)}"
            raise MissingField(problem, self.advice(lacking, row.values))
        return fields

    def _is_namesake(self, field: str, name: str, value: object, row: Row) -> bool:
        """A log has other things under these names: a whole request as `input`, or an object as `_id`."""
        if field not in ("id", "question") or name == field or field in self.chosen:
            return False
        return isinstance(value, dict | list) or (
            field == "question" and not row.in_cells and not isinstance(value, str)
        )

    def _value(self, field: str, name: str, value: Any, row: Row) -> Any:
        if name == field == "sources" and not row.in_cells:
            return value  # in the project's own records, a string is one source, whatever it looks like
        value = cell_value(field, value, row.in_cells)
        if field == "sources" and isinstance(value, str):
            answers = self.matching(row.values).get("answer", ())
            if _is(name, "retrieval_context") or any(_is(answer, "actual_output") for answer in answers):
                return split_at_bars(value)
        return value


def _required(present: Mapping[str, Any]) -> tuple[str, ...]:
    return ("answer",) if "messages" in present else ("answer", "sources")


def _key(name: str) -> str:
    return _NOT_COUNTED.sub("", name).casefold() or name


def _is(name: str, usual: str) -> bool:
    return _key(name) in _keys(usual)


@lru_cache
def _keys(usual: str) -> set[str]:
    return {_key(prefix + usual) for prefix in _PREFIXES}


def _at(values: dict[str, Any], name: str) -> Any:
    if name in values:
        return values[name]
    value: Any = values
    for step in name.split("."):
        value = value.get(step) if isinstance(value, dict) else None
    return value
