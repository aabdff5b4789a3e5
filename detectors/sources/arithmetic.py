"""Finds the two source values that an answer's number was worked out from."""

import math
from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

from groundwire.detectors.sources.values import Value

_MOST_OPERANDS = 12
_MONTH_DAYS = (0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30)
_SECONDS = {"date": 86_400, "time": 60}  # in a step of `_position`
_CURRENCY_LENGTH, _FIRST_YEAR = 1, 1000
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
            find = _arithmetic if first.kind == "number" else _interval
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


def _interval(result: Value, first: Value, second: Value) -> str | None:
    start, end = _position(first), _position(second)
    if start is None or end is None:
        return None
    return "to" if f"#second {(end - start) * _SECONDS[first.kind]:.6g}" in result.keys else None


def _position(value: Value) -> int | None:
    """The day of a common year, or the minute of the day."""
    if (parts := value.parts) is None:
        return None
    first, second = parts
    return sum(_MONTH_DAYS[:first]) + second if value.kind == "date" else 60 * first + second
