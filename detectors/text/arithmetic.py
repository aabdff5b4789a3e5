"""Finds the two source values that an answer's number was worked out from."""

import math
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from functools import partial
from itertools import pairwise, permutations
from typing import NamedTuple

from groundwire.detectors.text.values import Value

_MOST_OPERANDS = 12
_COMMON_YEAR = 2001
_SECONDS = {"date": 86_400, "time": 60}  # in a step of `_position`
_CURRENCY_LENGTH, _FIRST_YEAR, _LAST_YEAR = 1, 1000, 2200
_LEAST_BARE_RESULT = 10


class Working(NamedTuple):
    first: Value
    operator: str
    second: Value


def work_out(result: Value, given: Sequence[Value]) -> Working | None:
    """Operands must agree in their units, or nearly any small number could be reached by chance."""
    if result.kind != "number" or result.amount in (0, 1):
        return None
    for first, second in permutations(
        [value for value in given if value.kind != "weekday"][:_MOST_OPERANDS], 2
    ):
        if first.kind == second.kind:
            find = _arithmetic if first.kind == "number" else partial(_interval, given=given)
            if operator := find(result, first, second):
                return Working(first, operator, second)
    return None


def _arithmetic(result: Value, first: Value, second: Value) -> str | None:
    a, b, amount = (value.amount or 0 for value in (first, second, result))
    if {a, b} & {0, 1} or (not result.unit and amount < _LEAST_BARE_RESULT):
        return None
    options: dict[str, float] = {}
    if first.unit == second.unit:
        # A JSON field's currency stands in its name, where no unit is read. Years have no unit either.
        implied = len(result.unit) == _CURRENCY_LENGTH or (result.unit == "year" and b > _FIRST_YEAR)
        if first.unit == result.unit or (not first.unit and implied):
            options |= {"+": a + b, "-": a - b}
        if first.unit and result.unit == "percent":
            options["/"] = 100 * a / b
    elif result.unit and first.unit == result.unit and second.unit in ("", "percent"):
        options["x"] = a * b / (100 if second.unit else 1)
    return next((sign for sign, option in options.items() if math.isclose(option, amount)), None)


def _interval(result: Value, first: Value, second: Value, given: Sequence[Value]) -> str | None:
    own, other = (_year(value, given) for value in (first, second))
    start, end = _position(first, own or other), _position(second, other or own)
    if start is None or end is None:
        return None
    return "to" if f"#second {(end - start) * _SECONDS[first.kind]:.6g}" in result.keys else None


def _year(day: Value, given: Sequence[Value]) -> int | None:
    """The one written with a date, as in "2024-03-05" or "March 5, 2024"."""
    for before, after in pairwise(given):
        year = after if before is day else before if after is day and before.end + 1 == day.start else None
        touches = 0 <= after.start - before.end <= len(", ")
        if touches and year and year.amount and not year.unit and _FIRST_YEAR < year.amount < _LAST_YEAR:
            return int(year.amount)
    return None


def _position(value: Value, year: int | None) -> int | None:
    """A count of days, or the minute of the day."""
    if (parts := value.parts) is None:
        return None
    if value.kind == "time":
        return 60 * parts[0] + parts[1]
    with suppress(ValueError):  # 29 February
        return date(year or _COMMON_YEAR, *parts).toordinal()
    return None
