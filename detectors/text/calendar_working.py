"""Finds how an answer's date, time, weekday or duration follows from given ones."""

import calendar
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, timedelta
from itertools import permutations

import numpy as np
from dateutil.relativedelta import relativedelta

from groundwire.detectors.text.arithmetic import Given, Working
from groundwire.detectors.text.values import Value, in_base_unit, measure_key

_MOMENTS, _DURATIONS = 6, 6  # how many of the likeliest are tried
_YEARS = range(1900, 2100)
_COMMON_YEAR = 2001
_DAY_MINUTES, _LONGEST_DAYS = 1440, 36_600


def work_out_moment(result: Value, given: Sequence[Given], beside: Value | None) -> Working | None:
    """`beside` is the date next to a weekday."""
    years = (one.amount for one in given if not one.value.unit and one.amount in _YEARS)
    year = int(next(years, 0))
    days = [(day, one) for one in given if (day := _day(one.value, year))][:_MOMENTS]
    times = [(minute, one) for one in given for minute in _minutes(one.value)][:_MOMENTS]
    durations = [
        (measure[1], one) for one in given if (measure := in_base_unit(one.value)) and measure[0] == "second"
    ][:_DURATIONS]
    if result.kind == "weekday":
        found = _weekdays(beside, year, given, durations)
    elif result.kind == "number":
        found = _intervals(days, times)
    else:
        found = _shifted_days(days, durations) if result.kind == "date" else _shifted_times(times, durations)
    return next((Working(text) for key, text in found if key in result.keys), None)


def _day(value: Value, year: int) -> date | None:
    if value.kind == "date" and value.parts:
        with suppress(ValueError):  # 29 February
            return date(year or _COMMON_YEAR, *value.parts)
    return None


def _minutes(value: Value) -> Iterator[int]:
    for key in value.keys if value.kind == "time" else ():
        hour, _, minute = key.removeprefix("#time ").partition(":")
        if hour.isdecimal():
            yield 60 * int(hour) + int(minute)


Found = Iterator[tuple[str, str]]  # a value's key, and its working


def _weekdays(
    beside: Value | None, year: int, given: Sequence[Given], durations: Sequence[tuple[float, Given]]
) -> Found:
    if beside:
        if year and (day := _day(beside, year)):
            yield f"#weekday {day.weekday()}", f"{calendar.month_abbr[day.month]} {day.day}, {year}"
        return
    for one in given:
        if one.value.kind == "weekday" and one.is_close and len(one.value.keys) == 1:
            for seconds, duration in durations:
                if seconds % 86_400 == 0:
                    weekday = (int(one.value.keys[0][-1]) + int(seconds // 86_400)) % 7
                    yield f"#weekday {weekday}", f"{one.text} + {duration.text}"


def _intervals(days: Sequence[tuple[date, Given]], times: Sequence[tuple[int, Given]]) -> Found:
    for (start, first), (end, last) in permutations(days, 2):
        if (length := (end - start).days) > 0:
            yield measure_key("second", length * 86_400), f"{first.text} to {last.text}"
            yield f"#number {length}", f"{first.text} to {last.text}"  # nights
    for (begins, first), (ends, last) in permutations(times, 2):
        if ends > begins:
            yield measure_key("second", (ends - begins) * 60), f"{first.text} to {last.text}"


def _shifted_days(days: Sequence[tuple[date, Given]], durations: Sequence[tuple[float, Given]]) -> Found:
    for day, start in days:
        for seconds, duration in durations:
            count, unit = duration.amount, duration.value.unit
            if not 1 <= seconds / 86_400 <= _LONGEST_DAYS:
                continue
            for sign, name in ((1, "+"), (-1, "-")):
                if unit in ("month", "year"):
                    moved = day + relativedelta(months=sign * int(count * (12 if unit == "year" else 1)))
                elif "working" in duration.text or "business" in duration.text:
                    found = np.busday_offset(day, sign * int(count), "backward" if sign > 0 else "forward")
                    moved = date.fromisoformat(str(found))
                else:
                    moved = day + timedelta(seconds=sign * seconds)
                yield f"#date {moved.month}-{moved.day}", f"{start.text} {name} {duration.text}"


def _shifted_times(times: Sequence[tuple[int, Given]], durations: Sequence[tuple[float, Given]]) -> Found:
    for minute, start in times:
        for seconds, duration in durations:
            for sign, name in ((1, "+"), (-1, "-")) if 60 <= seconds < 86_400 else ():
                hour, past = divmod((minute + sign * int(seconds // 60)) % _DAY_MINUTES, 60)
                yield f"#time {hour}:{past}", f"{start.text} {name} {duration.text}"
