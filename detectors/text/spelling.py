"""One spelling for each value, so that the verifier need not convert "2026-05-05" to "5 May".

A text's values never change, and no other text has a say. Whatever could be something other than a quantity,
a date or a time of day stays as it was written.
"""

import calendar
from collections.abc import Sequence
from typing import NamedTuple

import regex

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
_LARGE = {"billion": 1e9, "million": 1e6}
_EXACT_DIGITS = 15  # of a float


class Edit(NamedTuple):
    start: int
    end: int
    text: str


def respell(text: str) -> str:
    return apply_edits(text, respellings(text))


def respellings(text: str) -> list[Edit]:
    stamps = _timestamps(text)
    others = (
        _plain(text, value)
        for value in find_values(text)
        if not any(stamp.start <= value.start < stamp.end for stamp in stamps)
    )
    return sorted([*stamps, *(edit for edit in others if edit.text != text[edit.start : edit.end])])


def day_name(month: int, day: int) -> str:
    return f"{calendar.month_name[month]} {day}"


def _clock(hour: int, minute: int) -> str:
    return f"{hour % 12 or 12}{f':{minute:02}' * bool(minute)} {'am' if hour < 12 else 'pm'}"


def _timestamps(text: str) -> list[Edit]:
    edits = []
    for match in _TIMESTAMP.finditer(text):
        year, month, day, time, zone = match.groups()
        zone = zone and "UTC" + zone.strip("Z").removesuffix(":00").replace(":", "")
        parts = calendar.month_name[int(month)], f"{int(day)},", year, time and respell(time), zone
        edits.append(Edit(*match.span(), " ".join(filter(None, parts))))
    return edits


def _plain(text: str, value: Value) -> Edit:
    written = text[value.start : value.end]
    same = Edit(value.start, value.end, written)
    if value.kind == "date" and value.parts:
        return same._replace(text=day_name(*value.parts))
    if value.kind == "time" and value.parts and _CLOCK.fullmatch(written):
        return same._replace(text=_clock(*value.parts))
    spells_currency = value.is_money and value.phrase_end > value.end
    # The verifier compares only what is spelt alike, so a currency that a field or a code names is signed.
    lacks_sign = spells_currency or (value.is_money and written[0].isdigit())
    if (
        value.amount is None
        or (_LEFT_ALONE.fullmatch(written) and not lacks_sign)
        or sum(map(str.isdigit, written)) > _EXACT_DIGITS
        or "half" in text[value.end : value.phrase_end]
        or _JOINED_BEFORE.search(text, max(value.start - 2, 0), value.start)
        or _JOINED_AFTER.match(text, value.end)
    ):
        return same
    large = (
        (f" {name}", size)
        for name, size in _LARGE.items()
        if value.amount % (size / 100) == 0 < value.amount // size
    )
    name, size = next(large, ("", 1))
    sign = value.unit * (lacks_sign or written.startswith(value.unit))
    spelled = f"{sign}{value.amount / size:.{_EXACT_DIGITS}g}{name}"
    return Edit(value.start, value.phrase_end if spells_currency else value.end, spelled)


def apply_edits(text: str, edits: Sequence[Edit]) -> str:
    for start, end, replacement in reversed(edits):
        text = text[:start] + replacement + text[end:]
    return text


def moved(word: Range, edits: Sequence[Edit]) -> Range:
    """Where a word stands after the edits: an edited one, on all that took its place."""
    start, end = word
    for edit in reversed(edits):
        growth = len(edit.text) - (edit.end - edit.start)
        start = start + growth if word[0] >= edit.end else edit.start if word[0] > edit.start else start
        if word[1] > edit.start:
            end = end + growth if word[1] >= edit.end else edit.end + growth
    return start, end
