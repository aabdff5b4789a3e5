"""Finds numbers, quantities, dates and times, and gives equal values equal keys however they are spelled."""

from collections.abc import Iterator
from datetime import datetime
from functools import cache, lru_cache
from typing import Any, Literal, NamedTuple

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
    phrase_end: int = 0  # after its unit, if that follows it

    @property
    def is_money(self) -> bool:
        return len(self.unit) == 1

    @property
    def parts(self) -> tuple[int, int] | None:
        """The month and day, or the hour and minute, unless it could be read two ways."""
        found = _PARTS.fullmatch(self.keys[0]) if len(self.keys) == 1 else None
        return (int(found[1]), int(found[2])) if found else None


_MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:t(?:ember)?)?"
    r"|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)"
)
_DAY = r"(?<!\d)(?:3[01]|[0-2]?\d)(?:st|nd|rd|th)?"
_WEEKDAY = r"(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs?)?|Fri|Sat(?:ur)?|Sun)(?:days?)?"
_SMALL = (
    "zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve"
    "|(?:thir|four|fif|six|seven|eigh|nine)teen"
    "|(?:twen|thir|for|fif|six|seven|eigh|nine)ty"
)
_SCALES = {"k": 1e3, "thousand": 1e3, "million": 1e6, "mn": 1e6, "billion": 1e9, "bn": 1e9, "trillion": 1e12}
_SCALES |= {"dozen": 12}
_FRACTIONS = {"half": 0.5, "a quarter": 0.25, "three quarters": 0.75, "three-quarters": 0.75}
_FRACTIONS |= {"a fifth": 0.2, "a tenth": 0.1}
_RANKS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth".split()
_NAMED = (
    {"half a dozen": 6, "a dozen": 12, "dozen": 12, "hundred": 100, "thousand": 1000}
    | {"once": 1, "single": 1, "twice": 2}
    | {name: rank for rank, name in enumerate(_RANKS, 1)}
)
_COUNTED = (
    "(?:minute|hour|day|week|fortnight|month|year|decade|mile|kilo|kilogram|litre|liter|metre|meter|million)"
)
_MERIDIEM = r"(?i: ?[ap]\.?m\b)"
_VALUE = regex.compile(
    r"(?<!\d)(?P<year>\d{4})-(?P<iso>\d\d-\d\d)(?!\d)"
    r"|(?<![\d/])(?P<slashed>\d\d?/\d\d?)/(?=\d{4}\b)"
    rf"|\b(?P<date>{_MONTH}\.? {_DAY}\b(?![:,.]\d)|{_DAY} (?:of )?{_MONTH}\b)"
    rf"|(?<![\d:.])(?P<time>\d\d?:\d\d?(?::\d\d)?(?!\d){_MERIDIEM}?|\d\d?(?:\.\d\d)?{_MERIDIEM})"
    r"|\b(?P<time>(?i:noon|midday|midnight))\b"
    rf"|\b(?i:(?:a )?(?P<past>half past|quarter past|quarter to) (?P<hour>1?\d|{_SMALL}))\b{_MERIDIEM}?"
    rf"|\b(?P<month>{_MONTH})\b"
    rf"|\b(?P<weekday>{_WEEKDAY}(?:(?: ?[-–] ?| to | through ){_WEEKDAY})?|(?i:week(?:day|end)s?))\b"
    r"|(?:(?P<currency>\p{Sc})?(?P<digits>"
    r"(?:(?<![^\s(])[-−])?(?:[0-9]{1,3}(?:,[0-9]{3}){1,6}|[0-9]{1,24}|(?<![^\s(−-])(?=\.[0-9]))(?:\.[0-9]+)?)"
    rf"|\b(?P<fraction>(?i:{'|'.join(_FRACTIONS)}))\b(?! a dozen)(?:(?: of)? an?(?= {_COUNTED}\b))?"
    rf"|\b(?P<spelled>(?i:(?:{_SMALL})"
    rf"(?:[ -](?:(?<=hundred )and )?(?:{_SMALL}|hundred|thousand)\b){{0,8}}))\b"
    rf"|\b(?P<named>(?i:{'|'.join(_NAMED)}))\b"
    rf"|\b(?i:an?)(?= {_COUNTED}\b))(?P<half> and a half|½)?"
    rf"(?: ?(?P<scale>(?i:{'|'.join(_SCALES)}|(?<=\p{{Sc}}[\d.]{{1,30}})[mb]))\b)?"
    r"(?=(?:[ -]?(?:business |working |calendar )?(?P<unit>%|°?\p{L}+)(?P<last_half> and a half)?)?)"
)
# A pattern that ignores case takes these for ASCII letters, and `lower` does not make them so.
_CASE_TWINS = str.maketrans("İıſ\u212a", "IisK")
_PARTS = regex.compile(r"#(?:date|time) (\d\d?)[-:](\d\d?)")
_FIELD_UNIT = regex.compile(r"(?r)\b(\p{L}+)\)?: $")  # as in "delay minutes: 90"
# pint would also read "in", "a" and "are" as units.
_UNITS = frozenset(
    (
        "ms sec second min minute h hr hour day week fortnight month year mm cm m km meter metre "
        "kilometer kilometre centimeter centimetre millimeter millimetre inch inche ft foot feet yard mi "
        "mile mg mcg g kg gram kilogram milligram microgram tonne lb oz ounce ml l liter litre milliliter "
        "millilitre gallon cup tsp tbsp teaspoon tablespoon kB MB GB TB megabyte gigabyte terabyte W kW "
        "MW watt kilowatt kWh MWh V volt mAh Hz MHz GHz mph kph % percent pct °C °F kilo decade hectare acre"
    ).split()
)
_SPELLINGS = {"inche": "inch", "mcg": "microgram", "%": "percent", "°C": "degC", "°F": "degF"}
_SPELLINGS |= {"kilo": "kilogram", "pct": "percent"}
# "Pounds" may be a weight, and so is left without a unit.
_CURRENCIES = {"euro": "€", "eur": "€", "dollar": "$", "usd": "$", "gbp": "£", "yen": "¥", "jpy": "¥"}
_CURRENCIES |= {"rupee": "₹", "inr": "₹"}
_CODE_BEFORE = regex.compile(r"(?r)\b([A-Z]{3}) ?$")
_SMALL_CHANGE = ("cent", "cents", "pence")
_CLOCK_WORDS = {"noon": "12 pm", "midday": "12 pm", "midnight": "12 am"}
_MINUTES_PAST = {"half past": 30, "quarter past": 15, "quarter to": -15}
_LEAP_YEAR = datetime(2000, 1, 1)
_NAMES = dates.parserinfo()


def find_values(text: str) -> list[Value]:
    values: list[Value] = []
    for match in _VALUE.finditer(text if text.isascii() else text.translate(_CASE_TWINS)):
        if not values or match.start() >= values[-1].phrase_end:  # not the end of "an hour and a half"
            values += _read(match)
    return values


def _read(match: regex.Match[str]) -> Iterator[Value]:
    start, end = match.span()
    if match["iso"]:
        year = int(match["year"])
        yield Value(*match.span("year"), "number", (_number_key(year),), year, "", start + 4)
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
    elif match["past"]:
        yield Value(start, end, "time", _spoken_time_keys(match))
    elif match["weekday"]:
        yield Value(start, end, "weekday", _weekday_keys(match["weekday"]))
    elif (amount := _amount(match)) is not None:
        yield _number(match, amount + 0.5 * bool(match["last_half"]))


def _amount(match: regex.Match[str]) -> float | None:
    count: float = (_NAMED | _FRACTIONS).get((match["named"] or match["fraction"] or "").lower(), 1)
    if match["digits"]:
        count = float(match["digits"].replace(",", "").replace("−", "-"))
    elif match["spelled"]:
        try:
            count = text2num(match["spelled"].lower(), "en")
        except ValueError:  # "two three" is no number
            return None
    scale = (_SCALES | {"m": 1e6, "b": 1e9}).get((match["scale"] or "").lower(), 1)
    return (count + 0.5 * bool(match["half"])) * scale


def measure_key(base_unit: str, amount: float) -> str:
    """Fewer digits than a float has, since converting a unit leaves an error in the last ones."""
    return f"#{base_unit} {amount:.13g}"


def in_base_unit(value: Value) -> tuple[str, float] | None:
    """What kind of quantity it is, and how much."""
    if value.amount is None or not value.unit or value.unit == "cent":
        return None
    if value.is_money:
        return value.unit, value.amount
    base, _, amount = value.keys[-1].removeprefix("#").rpartition(" ")
    return base, float(amount)


def _number_key(amount: float) -> str:
    return f"#number {amount:.15g}"


def _number(match: regex.Match[str], amount: float) -> Value:
    start, end = match.span()
    value = Value(start, end, "number", (_number_key(amount),), amount, match["currency"] or "", end)
    word = match["unit"] or ""
    field = found[1] if (found := _FIELD_UNIT.search(match.string, max(start - 20, 0), start)) else ""
    if word in _SMALL_CHANGE or (word == "p" and amount < 100) or field.lower() == "cents":
        keys = (*value.keys, _number_key(amount / 100))
        return value._replace(keys=keys, unit="cent", phrase_end=end if field else match.end("unit"))
    if sign := _CURRENCIES.get(word.lower().removesuffix("s")):
        return value._replace(unit=value.unit or sign, phrase_end=match.end("unit"))
    code = found[1] if (found := _CODE_BEFORE.search(match.string, max(start - 5, 0), start)) else field
    if not value.unit and (sign := _CURRENCIES.get(code.lower())):
        return value._replace(unit=sign)
    if not value.unit and (unit := _known_unit(word)):
        value = value._replace(phrase_end=max(match.end("unit"), match.end("last_half")))
    elif value.unit or not (unit := _known_unit("second" if field == "s" else field)):
        share = (measure_key("dimensionless", amount),) * bool(match["fraction"])  # "half" is 50%
        return value._replace(keys=value.keys + share)
    name, base, factor, offset = _conversion(unit)
    return value._replace(keys=(*value.keys, measure_key(base, amount * factor + offset)), unit=name)


def _known_unit(word: str) -> str | None:
    spellings = (word, word.lower(), word.removesuffix("s"), word.lower().removesuffix("s"))
    return next((spelling for spelling in spellings if spelling in _UNITS), None)


@cache
def _registry() -> Any:
    import pint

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
    return (f"#date {day.month}-{day.day}",) if day else (f"#no date {text}",)


@lru_cache(maxsize=4096)
def _time_keys(text: str) -> tuple[str, ...]:
    moment = _parse(_CLOCK_WORDS.get(text) or regex.sub(r"(?<=\d)\.(?=\d)", ":", text))
    if moment is None:
        return (f"#no time {text}",)
    either_half = text[-1].isdigit() and text[0] != "0" and moment.hour < 10
    return tuple(f"#time {moment.hour + shift}:{moment.minute}" for shift in (0, 12)[: 1 + either_half])


def _spoken_time_keys(match: regex.Match[str]) -> tuple[str, ...]:
    hour = int(match["hour"]) if match["hour"].isdigit() else text2num(match["hour"].lower(), "en")
    minutes = 60 * (hour % 12) + _MINUTES_PAST[match["past"].lower()]
    meridiem = match.string[match.end("hour") : match.end()].lower()
    shifts = (12,) if "p" in meridiem else (0,) if meridiem else (0, 12)
    return tuple(f"#time {(minutes // 60 + shift) % 24}:{minutes % 60}" for shift in shifts)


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
