"""Spells the values of a premise and a claim alike, so that the entailment model need not convert them.

A small encoder can tell whose "May 5" is. It cannot tell that "2026-05-05" is that day. Whatever could be
something other than a quantity, a date or a time of day stays as it was written.
"""

import calendar
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import regex

from groundwire.detectors.sentence.interface import Query
from groundwire.detectors.text.arithmetic import work_out
from groundwire.detectors.text.ranges import Range
from groundwire.detectors.text.values import Value, find_values

_TIMESTAMP = regex.compile(
    r"\b(\d{4})-(0[1-9]|1[0-2])-([0-3]\d)(?:T(\d\d:\d\d(?::\d\d)?)(?:\.\d+)?(Z|[+-]\d\d(?::?\d\d)?)?|\b)"
)
# Not "16:9", "John 11:35" or a time to the second.
_CLOCK = regex.compile(r"(?i)(0\d|1[3-9]|2\d):(\d\d|0)(:00)?|1[0-2]:[03]0?(:00)?|(?!.*:\d\d:(?!00)).*\p{L}.*")
# Words that are more often something other than a count, and digits that are plain already.
_LEFT_ALONE = regex.compile(
    r"(?i)an?|one|once|twice|single|half|first|second|third|(a )?\p{L}+th|(a|three).quarters?|[\d.]+ ?k"
    r"|\p{Sc}?[-−]?\d*(\.\d*[1-9]\d*)?"
)
# A piece of "2.0.1", of a CSV row or of "twenty-first".
_JOINED_BEFORE, _JOINED_AFTER = (
    regex.compile(r"(?r)\w[.,]$"),
    regex.compile(r"[.,]\d|-(\p{L}+th|first|second|third)"),
)
# "$5 a day", "the second half".
_NO_QUANTITY_AFTER = regex.compile(r"(?ri)(\d\S*( \p{L}+)?|once|twice|times|first|second) $")
_LARGE = {"billion": 1e9, "million": 1e6}


class _Edit(NamedTuple):
    start: int
    end: int
    text: str


def respell(query: Query) -> Query:
    """Each word's range moves to what now stands for it."""
    premise, given = _premise(query.context)
    query = _edited(query, _timestamps(query.text))
    edits = [_in_the_premises_terms(query.text, value, premise, given) for value in find_values(query.text)]
    return _edited(query, edits)._replace(context=premise)


@lru_cache(maxsize=64)
def _premise(text: str) -> tuple[str, list[Value]]:
    text = _apply(text, _timestamps(text))
    text = _apply(text, [_Edit(value.start, value.end, _plain(text, value)) for value in find_values(text)])
    return text, find_values(text)


def _timestamps(text: str) -> list[_Edit]:
    edits = []
    for match in _TIMESTAMP.finditer(text):
        year, month, day, time, zone = match.groups()
        zone = zone and "UTC" + zone.strip("Z").removesuffix(":00").replace(":", "")
        parts = calendar.month_name[int(month)], f"{int(day)},", year, time, zone
        edits.append(_Edit(*match.span(), " ".join(filter(None, parts))))
    return edits


def _plain(text: str, value: Value) -> str:
    written = text[value.start : value.end]
    if value.kind == "date" and value.parts:
        return f"{calendar.month_name[value.parts[0]]} {value.parts[1]}"
    if value.kind == "time" and value.parts and _CLOCK.fullmatch(written):
        hour, minute = value.parts
        return f"{hour % 12 or 12}{f':{minute:02}' * bool(minute)} {'am' if hour < 12 else 'pm'}"
    if (
        value.amount is None
        or _LEFT_ALONE.fullmatch(written)
        or "half" in text[value.end : value.phrase_end]
        or _JOINED_BEFORE.search(text, max(value.start - 2, 0), value.start)
        or _JOINED_AFTER.match(text, value.end)
    ):
        return written
    name, size = next(((f" {name}", size) for name, size in _LARGE.items() if value.amount >= size), ("", 1))
    return f"{value.unit * written.startswith(value.unit)}{value.amount / size:.12g}{name}"


def _in_the_premises_terms(text: str, value: Value, premise: str, given: Sequence[Value]) -> _Edit:
    plain = _Edit(value.start, value.end, _plain(text, value))
    equal = [other for other in given if other.kind == value.kind and set(other.keys) & set(value.keys)]
    if value.kind == "time" and equal and len(value.keys) > 1:
        return plain._replace(text=premise[equal[0].start : equal[0].end])
    is_rate = plain.text.lower() in ("a", "an", "half", "a quarter") and _NO_QUANTITY_AFTER.search(
        text, max(value.start - 30, 0), value.start
    )
    same = (other for other in equal if other.amount == value.amount)
    if value.kind != "number" or is_rate or any(value.unit == other.unit for other in same):
        return plain
    if other := next((other for other in equal if _converts(value, other)), None):
        unit = f" {other.unit}s" * (other.phrase_end == other.end and other.unit.isalpha())
        return _Edit(value.start, value.phrase_end, premise[other.start : other.phrase_end] + unit)
    if all(other.unit and value.unit for other in equal) and (working := work_out(value, given)):
        first, second = (
            premise[operand.start : operand.end] + "%" * (operand.unit == "percent")
            for operand in (working.first, working.second)
        )
        phrase = plain.text + text[value.end : value.phrase_end]
        return _Edit(value.start, value.phrase_end, f"{phrase} ({first} {working.operator} {second})")
    return plain


def _converts(ours: Value, theirs: Value) -> bool:
    """Whether two values that share a key are one quantity in different units."""
    if ours.amount == theirs.amount:
        return False
    if "cent" in (ours.unit, theirs.unit):
        other = theirs if ours.unit == "cent" else ours
        return len(other.unit) == 1 or (not other.unit and (other.amount or 0) % 1 > 0)
    return True


def _edited(query: Query, edits: Sequence[_Edit]) -> Query:
    edits = [edit for edit in edits if edit.text != query.text[edit.start : edit.end]]
    words = tuple(_moved(word, edits) for word in query.words)
    return query._replace(text=_apply(query.text, edits), words=words)


def _apply(text: str, edits: Sequence[_Edit]) -> str:
    for start, end, replacement in reversed(edits):
        text = text[:start] + replacement + text[end:]
    return text


def _moved(word: Range, edits: Sequence[_Edit]) -> Range:
    start, end = word
    for edit in reversed(edits):
        growth = len(edit.text) - (edit.end - edit.start)
        start = start + growth if word[0] >= edit.end else edit.start if word[0] > edit.start else start
        if word[1] > edit.start:
            end = end + growth if word[1] >= edit.end else edit.end + growth
    return start, end
