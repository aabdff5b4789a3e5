"""Where each of a sentence's words and values comes from: the evidence, the user, a working, or nowhere."""

from collections import deque
from collections.abc import Iterable, Sequence
from enum import IntEnum
from functools import lru_cache
from itertools import zip_longest
from typing import NamedTuple

import regex

from groundwire.detectors.sources.index import SourceIndex
from groundwire.detectors.text.arithmetic import Given, Working, work_out
from groundwire.detectors.text.calendar_working import work_out_moment
from groundwire.detectors.text.ranges import Range
from groundwire.detectors.text.spelling import day_name, respell
from groundwire.detectors.text.terms import is_content, term
from groundwire.detectors.text.values import Value, find_values, implied_keys, in_base_unit

_FIELD_NAME = regex.compile(r"(?r)([^,:.]{1,40}): $")
_VAGUE = regex.compile(r"(?i)an?|one|once|single|first|second|half")
_COMPARABLE = 8  # a quantity is not measured against a limit that is this many times larger or smaller
_REMEMBERED, _USERS_VALUES, _MOST_GIVEN = 5, 8, 80
_MOST_COMPARISONS, _MOST_WORKINGS = 2, 12
_NEAR_PASSAGES, _KEPT_PASSAGES = 3, 256
_DATE_REACH = 6  # characters between a weekday and its date


class Mark(IntEnum):
    """The verifier has an embedding for each, so their numbers are part of a bundle's format."""

    NONE = 0
    LEAD_IN = 1
    WORD_IN_PREMISE = 2
    WORD_IN_SOURCES = 3
    WORD_FROM_USER = 4
    WORD_NOT_FOUND = 5
    VALUE_IN_PREMISE = 6
    VALUE_IN_SOURCES = 7
    VALUE_FROM_USER = 8
    VALUE_WORKED_OUT = 9
    VALUE_WORKED_OUT_IN_STEPS = 10
    VALUE_NOT_FOUND = 11


class Traced(NamedTuple):
    value: Value
    mark: Mark
    note: str = ""  # how it was worked out


class Provenance(NamedTuple):
    marks: tuple[Mark, ...]  # for each word
    values: list[Traced]
    comparisons: str  # of the user's quantities with the evidence's


class Tracer:
    """Follows one answer, as a later sum may use an earlier one's result."""

    def __init__(self, index: SourceIndex, said: SourceIndex) -> None:
        self._index, self._said = index, said
        self._earlier: deque[Given] = deque(maxlen=_REMEMBERED)
        self._givens = lru_cache(maxsize=_KEPT_PASSAGES)(lambda number: _givens(index, [number]))
        latest = range(len(said.passages) - 1, max(len(said.passages) - _MOST_GIVEN, 0) - 1, -1)
        self._users = [one._replace(is_close=True) for one in _givens(said, latest)]

    def trace(self, text: str, places: Sequence[Range | None], premise: Sequence[int]) -> Provenance:
        """`premise` holds the passages that the verifier reads, best first."""
        remote = (one._replace(is_remote=True) for one in self._given_in(premise[_NEAR_PASSAGES:]))
        theirs = [*self._given_in(premise[:_NEAR_PASSAGES]), *remote]
        values = [value for value in find_values(text) if _is_definite(text, value)]
        traced = [self._find(text, value, theirs) for value in values]
        found = [_given(text, one.value, True) for one in traced if one.mark != Mark.VALUE_NOT_FOUND]
        # The user's numbers usually meet those of the best passage, so the two take turns.
        turns = zip_longest(self._users[:_USERS_VALUES], theirs, self._earlier)
        known = [one for turn in turns for one in turn if one]
        for number, one in enumerate(traced[:_MOST_WORKINGS]):
            if one.mark in (Mark.VALUE_NOT_FOUND, Mark.VALUE_IN_SOURCES):
                others = [other for other in (*found, *known) if not _agree(one.value, other.value)]
                working = self._count(one.value, premise) or _work(
                    text, one.value, values, others[:_MOST_GIVEN]
                )
                if working:
                    mark = Mark.VALUE_WORKED_OUT if working.steps == 1 else Mark.VALUE_WORKED_OUT_IN_STEPS
                    traced[number] = Traced(one.value, mark, working.text)
                    found.insert(0, _given(text, one.value, True))
        self._earlier.extendleft(reversed(found))
        terms = frozenset[str]().union(*(self._index.terms[number] for number in premise))
        marks = tuple(self._mark(text, place, traced, terms) for place in places)
        return Provenance(marks, traced, self._compare(self._given_in(premise[:2])))

    def _given_in(self, passages: Sequence[int]) -> list[Given]:
        return [one for number in passages for one in self._givens(number)]

    def _find(self, text: str, value: Value, theirs: Sequence[Given]) -> Traced:
        if same := [one for one in theirs if _agree(value, one.value)]:
            spelled_alike = value.kind != "number" or any(
                one.value.amount in (None, value.amount) for one in same
            )
            return Traced(value, Mark.VALUE_IN_PREMISE, "" if spelled_alike else same[0].text)
        if any(_agree(value, one.value) for one in self._users):
            return Traced(value, Mark.VALUE_FROM_USER)
        for index, mark in ((self._index, Mark.VALUE_IN_SOURCES), (self._said, Mark.VALUE_FROM_USER)):
            holders = (number for key in value.keys for number in index.holders.get(key, ())[:_MOST_GIVEN])
            if any(_agree(value, other) for number in holders for other in index.values[number]):
                return Traced(value, mark)
        return Traced(value, Mark.VALUE_NOT_FOUND)

    def _count(self, value: Value, premise: Sequence[int]) -> Working | None:
        """The length of a list or table that the premise has a row of."""
        if value.unit or not value.amount or value.amount < 2:
            return None
        lengths = [self._index.list_length(number) for number in premise]
        return Working("rows listed") if value.amount in lengths else None

    def _mark(self, text: str, place: Range | None, traced: Sequence[Traced], terms: frozenset[str]) -> Mark:
        if place is None:
            return Mark.NONE
        word = text[slice(*place)]
        inside = [one.mark for one in traced if one.value.start < place[1] and place[0] < one.value.end]
        if inside and (term(word) not in terms or not any(map(str.isalpha, word))):
            return max(inside)
        if not is_content(word):
            return Mark.NONE
        if (key := term(word)) in terms:
            return Mark.WORD_IN_PREMISE
        if key in self._index.holders:
            return Mark.WORD_IN_SOURCES
        return Mark.WORD_FROM_USER if key in self._said.holders else Mark.WORD_NOT_FOUND

    def _compare(self, limits: Sequence[Given]) -> str:
        found = []
        for ours in self._users[:_USERS_VALUES]:
            for theirs in limits:
                first, second = in_base_unit(ours.value), in_base_unit(theirs.value)
                if first and second and first[0] == second[0] and _near(first[1], second[1]):
                    found.append(f"{ours.text} {'>' if first[1] > second[1] else '<'} {theirs.text}.")
        return " ".join(list(dict.fromkeys(found))[:_MOST_COMPARISONS])


def _near(first: float, second: float) -> bool:
    return first != second and max(first, second) < _COMPARABLE * min(first, second)


def _work(text: str, value: Value, values: Sequence[Value], given: Sequence[Given]) -> Working | None:
    dates = (
        other for other in values if other.kind == "date" and 0 <= other.start - value.end <= _DATE_REACH
    )
    return work_out(value, text[value.start : value.end], given) or work_out_moment(
        value, given, next(dates, None)
    )


def _is_definite(text: str, value: Value) -> bool:
    """As "the first step" and "one of them" are not."""
    return value.kind != "number" or not _VAGUE.fullmatch(text, value.start, value.end)


def _agree(ours: Value, theirs: Value) -> bool:
    """The same number of something else is another value: "30 days" is not "$30"."""
    shared = set(ours.keys).intersection(implied_keys(theirs))
    in_cents = "cent" in (ours.unit, theirs.unit) and (ours.is_money or theirs.is_money)
    if ours.unit and theirs.unit and not in_cents:
        return bool(shared) and (
            ours.unit == theirs.unit or not all(key.startswith("#number") for key in shared)
        )
    return bool(shared)


def _given(text: str, value: Value, is_close: bool, fallback_name: str = "", is_field: bool = False) -> Given:
    written = respell(text[value.start : max(value.end, value.phrase_end)])
    if value.kind == "date" and value.parts:
        written = day_name(*value.parts)
    field = _FIELD_NAME.search(text, max(value.start - 42, 0), value.start)
    return Given(value, written, field[1].strip() if field else fallback_name, is_close, is_field)


def _givens(index: SourceIndex, passages: Iterable[int]) -> list[Given]:
    found: list[Given] = []
    for number in passages:
        text = index.passages[number].labelled
        found += [
            _given(text, value, False, f"passage {number}", not index.passages[number].is_prose)
            for value in index.values[number]
            if value.unit or _is_definite(text, value)
        ]
    return found
