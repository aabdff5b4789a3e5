"""Finds numbers, quantities, dates and times, and gives equal values equal keys however they are spelled."""

from collections.abc import Iterator
from datetime import datetime
from functools import cache, lru_cache
from typing import Any, Literal, NamedTuple

import pint
import regex
from dateutil import parser as dates
from text_to_num import text2num

Kind = Literal["number", "date", "time", "weekday"]


class Value(NamedTuple):
    """Two values agree when they share a key. "5:30" has two: it may be morning or evening."""

    start: int
    end: int
    kind: Kind
    keys: tuple[str, ...]
    amount: float | None = None
    unit: str = ""


_MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:t(?:ember)?)?"
    r"|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)"
)
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_WEEKDAY = r"(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs?)?|Fri|Sat(?:ur)?|Sun)(?:days?)?"
_SMALL = (
    "zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve"
    "|(?:thir|four|fif|six|seven|eigh|nine)teen"
    "|(?:twen|thir|for|fif|six|seven|eigh|nine)ty"
)
_SCALES = {"k": 1e3, "thousand": 1e3, "million": 1e6, "mn": 1e6, "billion": 1e9, "bn": 1e9, "trillion": 1e12}
_NAMED = {
    "half a dozen": 6,
    "once": 1,
    "twice": 2,
    "dozen": 12,
    "half": 0.5,
    "hundred": 100,
    "thousand": 1000,
    "single": 1,
} | {
    name: rank
    for rank, name in enumerate(
        ("first second third fourth fifth sixth seventh eighth ninth tenth").split(), 1
    )
}
_MERIDIEM = r"(?i: ?[ap]\.?m\b)"
_VALUE = regex.compile(
    r"(?<!\d)(?P<year>\d{4})-(?P<iso>\d\d-\d\d)(?!\d)"
    r"|(?<![\d/])(?P<slashed>\d\d?/\d\d?)/(?=\d{4}\b)"
    rf"|\b(?P<date>{_MONTH}\.? {_DAY}\b(?![:,.]\d)|{_DAY} (?:of )?{_MONTH}\b)"
    rf"|(?<![\d:.])(?P<time>\d\d?:\d\d?(?::\d\d)?(?!\d){_MERIDIEM}?|\d\d?(?:\.\d\d)?{_MERIDIEM})"
    r"|\b(?P<time>(?i:noon|midday|midnight))\b"
    rf"|\b(?P<month>{_MONTH})\b"
    rf"|\b(?P<weekday>{_WEEKDAY}(?:(?: ?[-–] ?| to | through ){_WEEKDAY})?|(?i:week(?:day|end)s?))\b"
    r"|(?:(?P<currency>\p{Sc})?(?P<digits>"
    r"(?:(?<![^\s(])[-−])?(?:[0-9]{1,3}(?:,[0-9]{3}){1,6}|[0-9]{1,24}|(?<![^\s(−-])(?=\.[0-9]))(?:\.[0-9]+)?)"
    rf"|\b(?P<spelled>(?i:(?:{_SMALL})"
    rf"(?:[ -](?:(?<=hundred )and )?(?:{_SMALL}|hundred|thousand)\b){{0,8}}))\b"
    rf"|\b(?P<named>(?i:{'|'.join(_NAMED)}))\b"
    r"|\b(?P<article>an?)(?= (?:hour|day|week|fortnight|month|year)\b))"
    rf"(?: ?(?P<scale>(?i:{'|'.join(_SCALES)}|(?<=\p{{Sc}}[\d.]+)[mb]))\b)?"
    r"(?=(?:[ -]?(?:business |working |calendar )?(?P<unit>%|°?\p{L}+))?)"
)
# pint would also read "in", "a" and "are" as units.
_UNITS = frozenset(
    (
        "ms sec second min minute h hr hour day week fortnight month year mm cm m km meter metre "
        "kilometer kilometre centimeter centimetre millimeter millimetre inch inche ft foot feet yard mi "
        "mile mg mcg g kg gram kilogram milligram microgram tonne lb oz ounce ml l liter litre milliliter "
        "millilitre gallon cup tsp tbsp teaspoon tablespoon kB MB GB TB megabyte gigabyte terabyte W kW "
        "MW watt kilowatt kWh MWh V volt mAh Hz MHz GHz mph kph % percent °C °F"
    ).split()
)
_SPELLINGS = {"inche": "inch", "mcg": "microgram", "%": "percent", "°C": "degC", "°F": "degF"}
_CLOCK_WORDS = {"noon": "12 pm", "midday": "12 pm", "midnight": "12 am"}
_LEAP_YEAR = datetime(2000, 1, 1)
_NAMES = dates.parserinfo()


def find_values(text: str) -> list[Value]:
    return [value for match in _VALUE.finditer(text) for value in _read(match)]


def _read(match: regex.Match[str]) -> Iterator[Value]:
    start, end = match.span()
    if match["iso"]:
        yield _number(*match.span("year"), float(match["year"]))
        yield Value(*match.span("iso"), "date", _date_keys(f"2000-{match['iso']}"))
    elif match["slashed"]:
        first, second = match["slashed"].split("/")
        keys = _date_keys(f"2000-{first}-{second}") + _date_keys(f"2000-{second}-{first}")
        yield Value(start, end, "date", keys)
    elif match["date"]:
        yield Value(start, end, "date", _date_keys(match["date"]))
    elif match["month"]:
        yield Value(start, end, "date", (f"#month {_NAMES.month(match['month'])}",))
    elif match["time"]:
        yield Value(start, end, "time", _time_keys(match["time"].lower()))
    elif match["weekday"]:
        yield Value(start, end, "weekday", _weekday_keys(match["weekday"]))
    elif (amount := _amount(match)) is not None:
        yield _number(start, end, amount, match["currency"] or "", match["unit"] or "")


def _amount(match: regex.Match[str]) -> float | None:
    scale = (_SCALES | {"m": 1e6, "b": 1e9}).get((match["scale"] or "").lower(), 1)
    if match["digits"]:
        return float(match["digits"].replace(",", "").replace("−", "-")) * scale
    if match["spelled"]:
        try:
            return float(text2num(match["spelled"].lower(), "en")) * scale
        except ValueError:  # "two three" is no number
            return None
    return _NAMED.get((match["named"] or "").lower(), 1) * scale


def _number(start: int, end: int, amount: float, currency: str = "", unit: str = "") -> Value:
    keys: tuple[str, ...] = (f"#number {amount:.15g}",)
    spellings = (unit, unit.lower(), unit.removesuffix("s"), unit.lower().removesuffix("s"))
    known = next((spelling for spelling in spellings if spelling in _UNITS), None)
    if known is None:
        return Value(start, end, "number", keys, amount, currency)
    name, base, factor, offset = _conversion(known)
    return Value(start, end, "number", (*keys, f"#{base} {amount * factor + offset:.6g}"), amount, name)


@cache
def _registry() -> Any:
    return pint.UnitRegistry()


@cache
def _conversion(unit: str) -> tuple[str, str, float, float]:
    """The unit's name, its base unit, and the line that maps one to the other."""
    zero, one = (_registry().Quantity(amount, _SPELLINGS.get(unit, unit)) for amount in (0.0, 1.0))
    base = one.to_base_units()
    offset = zero.to_base_units().magnitude
    return str(one.units), str(base.units), base.magnitude - offset, offset


def _parse(text: str) -> datetime | None:
    try:
        return dates.parse(text, default=_LEAP_YEAR)
    except (ValueError, OverflowError):
        return None


@lru_cache(maxsize=4096)
def _date_keys(text: str) -> tuple[str, ...]:
    day = _parse(text)
    return (f"#date {day.month}-{day.day}",) if day else (f"#date {text}",)


@lru_cache(maxsize=4096)
def _time_keys(text: str) -> tuple[str, ...]:
    moment = _parse(_CLOCK_WORDS.get(text) or regex.sub(r"(?<=\d)\.(?=\d)", ":", text))
    if moment is None:
        return (f"#time {text}",)
    either_half = text[-1].isdigit() and text[0] != "0" and moment.hour < 8
    return tuple(f"#time {moment.hour + shift}:{moment.minute}" for shift in (0, 12)[: 1 + either_half])


def _weekday_keys(text: str) -> tuple[str, ...]:
    if text.lower().startswith("week"):
        first, last = (0, 4) if "day" in text.lower() else (5, 6)
    else:
        days = [_NAMES.weekday(name[:3]) or 0 for name in regex.findall(_WEEKDAY, text)]
        first, last = days[0], days[-1]
    return tuple(f"#weekday {(first + step) % 7}" for step in range((last - first) % 7 + 1))


def implied_keys(value: Value) -> Iterator[str]:
    """What a source's value also supports: 9 March supports "March" and "the 9th"."""
    for key in value.keys:
        yield key
        if parts := regex.fullmatch(r"#date (\d+)-(\d+)", key):
            yield from (f"#month {parts[1]}", f"#number {parts[2]}")
        elif parts := regex.fullmatch(r"#time (\d+):0", key):
            yield f"#number {int(parts[1]) % 12 or 12}"
