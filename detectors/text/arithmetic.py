"""Finds how an answer's number follows from given ones.

Nearly any small number can be reached by chance. So operands must agree in their units, the likeliest are
tried first, and the fewer digits a result has, the sooner the search gives up.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations, islice, permutations
from typing import NamedTuple

from groundwire.detectors.text.values import Value, in_base_unit

_PAIRED, _TRIPLED, _LONGEST_RUN = 20, 9, 12  # how many of the likeliest operands each search takes
_TRIES = (0, 10, 60, 800, 4000)  # by the result's significant digits
_ROUNDING_ERROR = 0.06
_YEARS = range(1900, 2100)


class Given(NamedTuple):
    value: Value
    text: str  # with its unit
    name: str = ""  # of its field or column
    is_close: bool = False  # the user said it, or the answer did
    is_field: bool = False
    is_remote: bool = False  # its passage has little to do with the sentence

    @property
    def amount(self) -> float:
        return self.value.amount or 0.0


class Working(NamedTuple):
    text: str
    steps: int = 1  # the more it takes, the likelier it is to be chance


def work_out(result: Value, written: str, given: Sequence[Given]) -> Working | None:
    """`given` has the likeliest operands first. `written` shows how far the result was rounded."""
    if result.amount is None or not math.isfinite(result.amount):
        return None
    numbers = [one for one in given if one.value.amount]
    distinct = list({(one.amount, one.value.unit): one for one in reversed(numbers)}.values())
    distinct.sort(key=numbers.index)
    digits = len(f"{abs(result.amount):.6g}".replace(".", "").strip("0"))
    if digits < 3:
        distinct = [one for one in distinct if not one.is_remote]
    slack = _last_digit(result.amount, written) / 2
    tries = _TRIES[min(digits + (result.is_money and digits < 3), len(_TRIES) - 1)] // (
        1 + (result.is_money and digits < 3)
    )
    searches = (
        (1, _two(result, distinct[:_PAIRED])),
        (1, _rounded(result, distinct, slack)),
        (2, _runs(result, numbers)),
        (2, _three(result, distinct[:_TRIPLED]) if digits > 1 else iter(())),
    )
    for steps, search in searches:
        for amount, text, may_round in islice((found for found in search if found[0] > 0), tries):
            error = min(slack, _ROUNDING_ERROR * amount) if may_round else 0
            if math.isclose(amount, result.amount, abs_tol=max(error, 0.00501 * result.is_money)):
                return Working(text, steps)
    return None


def _last_digit(amount: float, written: str) -> float:
    """What the last written digit is worth. Zeros at the end of a whole number may be rounding."""
    digits = "".join(filter(lambda character: character.isdigit() or character == ".", written))
    if "." in digits:
        return (
            float(amount / (float(digits) or 1) / 10 ** len(digits.partition(".")[2]))
            if digits.count(".") == 1
            else 0
        )
    whole = f"{abs(amount):.0f}"
    return float(10 ** (len(whole) - len(whole.rstrip("0"))))


def _alike(result: Value, *operands: Given) -> bool:
    """A field's unit often stands in its name or nowhere, and people leave the sign off a price."""
    return all(
        one.value.unit == result.unit
        or (not one.value.unit and (one.is_field or (result.is_money and one.amount % 1 > 0)))
        for one in operands
    )


def _factor(one: Given) -> bool:
    is_count = not one.value.is_money and one.value.unit != "percent" and one.amount not in (1, *_YEARS)
    return is_count and (one.is_close or (not one.is_remote and (one.is_field or one.value.unit != "")))


Candidates = Iterator[tuple[float, str, bool]]  # an amount, its working, and whether it may be rounded


def _two(result: Value, numbers: Sequence[Given]) -> Candidates:
    for later, other in enumerate(numbers):
        for one in numbers[:later]:
            yield from _pair(result, one, other)
            yield from _pair(result, other, one)


def _pair(result: Value, first: Given, second: Given) -> Candidates:
    a, b, unit = first.amount, second.amount, second.value.unit
    # Two bare numbers in a source's prose may count anything.
    related = bool(result.unit) or any(one.is_close or one.is_field for one in (first, second))
    if (related and _alike(result, first, second)) or (result.unit == "year" and int(a) in _YEARS):
        if a >= b and a not in _YEARS:
            yield a + b, f"{first.text} + {second.text}", False
        yield a - b, f"{first.text} - {second.text}", False
    if _alike(result, first) and result.unit != "percent" and a != 1:
        if unit == "percent":
            yield a * b / 100, f"{second.text} of {first.text}", False
            yield a * (1 - b / 100), f"{first.text} - {second.text}", a >= 50
            yield a * (1 + b / 100), f"{first.text} + {second.text}", False
        elif _factor(second) and (not unit or unit != first.value.unit):
            yield a * b, f"{first.text} x {second.text}", False
            if second.is_close:
                yield a / b, f"{first.text} / {second.text}", a % b > 0 and result.is_money
    if unit == first.value.unit and b != 1:
        if result.unit == "percent" and unit != "percent":
            is_precise = (result.amount or 0) % 1 > 0
            yield (
                100 * a / b,
                f"{first.text} / {second.text}",
                is_precise or first.is_close or second.is_close,
            )
            yield 100 * abs(a - b) / b, f"from {second.text} to {first.text}", is_precise or first.is_close
        elif unit and not result.unit and (first.is_close or second.is_close):
            yield a / b, f"{first.text} / {second.text}", False


def _rounded(result: Value, numbers: Sequence[Given], slack: float) -> Candidates:
    ours = in_base_unit(result)
    for one in numbers:
        theirs = in_base_unit(one.value)
        if _alike(result, one) and one.amount % (2 * slack or 1):
            yield one.amount, f"{one.text} rounded", True
        elif ours and theirs and ours[0] == theirs[0] and ours[1] and result.unit != one.value.unit:
            yield theirs[1] * (result.amount or 0) / ours[1], f"about {one.text}", True


def _runs(result: Value, numbers: Sequence[Given]) -> Candidates:
    """The total and the mean of a column, or of a list in one sentence."""
    columns: dict[tuple[str, str], list[Given]] = {}
    for one in numbers:
        if one.name and _alike(result, one):
            columns.setdefault((one.name, one.value.unit), []).append(one)
    for column in columns.values():
        if len(column) > 1:
            total = math.fsum(one.amount for one in column)
            listed = " + ".join(one.text for one in column) if len(column) <= _LONGEST_RUN else column[0].name
            yield total, listed, False
            yield total / len(column), f"mean of {listed.replace(' +', ',')}", len(column) > 2


def _three(result: Value, numbers: Sequence[Given]) -> Candidates:
    terms = [one for one in numbers if _alike(result, one)]
    for size in (3, 4):
        for chosen in combinations(terms[: _TRIPLED + 3 - size], size):
            yield math.fsum(one.amount for one in chosen), " + ".join(one.text for one in chosen), False
    for a, b, c in permutations(numbers, 3):
        if a in terms and b in terms and c in terms:
            yield a.amount + b.amount - c.amount, f"{a.text} + {b.text} - {c.text}", False
        if not (c.is_close and _factor(c)):
            continue
        if a in terms and b in terms:
            yield a.amount * c.amount + b.amount, f"{a.text} x {c.text} + {b.text}", False
            yield b.amount - a.amount * c.amount, f"{b.text} - {a.text} x {c.text}", False
            yield (a.amount + b.amount) * c.amount, f"({a.text} + {b.text}) x {c.text}", False
            yield (a.amount - b.amount) * c.amount, f"({a.text} - {b.text}) x {c.text}", False
        elif a in terms and b.value.unit == c.value.unit:
            yield (c.amount - b.amount) * a.amount, f"({c.text} - {b.text}) x {a.text}", False
