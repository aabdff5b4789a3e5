"""Checks that the identifiers, amounts, dates and addresses in tool calls come from the conversation."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import regex
from msgspec import Struct

from groundwire.detectors.text.arithmetic import Given, work_out
from groundwire.detectors.text.calendar_working import work_out_moment
from groundwire.detectors.text.values import Value, find_values, implied_keys
from groundwire.streaming.conversation import Conversation
from groundwire.streaming.events import Label

_KEY_WORD = regex.compile(r"\p{Lu}?\p{Ll}+|\p{Lu}+(?!\p{Ll})")
_IDENTIFYING = frozenset(
    "id ids uuid code ref reference sku iban email phone zip postcode username pnr".split()
)
_AMOUNTS = frozenset("amount price total cost fee balance sum cents quantity qty".split())
# The model is free to choose these, or knows them from elsewhere.
_CHOSEN = frozenset("limit max min top k page size offset timeout temperature threshold radius".split()) | {
    "lat",
    "lon",
    "lng",
    "latitude",
    "longitude",
}
_NUMBER = regex.compile(r"\p{Sc}?-?(?:0|[1-9]\d{0,2}(?:,?\d{3}){0,2})(?:\.\d+)?")
_MOMENT = regex.compile(r"\d{4}-\d\d-\d\d(?:[T ][\d:.+Z-]+)?|\d\d?:\d\d(?::\d\d)?|\d\d?/\d\d?/\d{4}")
_STREET = regex.compile(r"\d+\w? [\p{Lu}\d]\w* \p{Lu}")
_ALPHANUMERIC = regex.compile(r"\p{L}+|\p{N}+")
_RELATIVE_DAY = regex.compile(
    r"(?i)\b(?:to(?:day|morrow|night)|yesterday|(?:next|this|last|coming) \w+|ago|now)\b"
)
_MOST_GIVEN, _MOST_VALUES, _LONGEST_IDENTIFIER = 60, 500, 2000
_SMALL_COUNT = 10  # up to here a count is often implied, as by "my wife and I"


class Unsupported(Struct, frozen=True):
    index: int  # of the call
    path: str
    text: str
    label: Label = "unsupported"


class Findings(NamedTuple):
    unsupported: list[Unsupported]
    unchecked: list[str]


class ArgumentCheck:
    """An earlier assistant turn counts here: the user may have agreed to what it offered."""

    def __init__(self, conversation: Conversation) -> None:
        self._turns = [turn.text for turn in reversed(conversation.turns)]
        self._texts = [
            *self._turns,
            *(f"{source.call} {source.text}" for source in reversed(conversation.sources)),
        ]

    def __call__(self, calls: Sequence[tuple[str, dict[str, Any]]]) -> Findings:
        """Each call is its arguments as JSON, and their schema."""
        found = Findings([], [])
        for index, (arguments, schema) in enumerate(calls):
            try:
                leaves = list(
                    _leaves(json.loads(arguments or "{}", parse_int=str, parse_float=str), schema, schema, "")
                )
            except (ValueError, RecursionError):
                leaves = [("", "")]
            for path, text in leaves if len(leaves) <= _MOST_VALUES else [("", "")]:
                if (supported := self._supports(path, text)) is None:
                    found.unchecked.append(f"tool_calls[{index}].{path}".rstrip("."))
                elif not supported:
                    found.unsupported.append(Unsupported(index, path, text))
        return found

    def _supports(self, path: str, text: str) -> bool | None:
        """None for free text, and for what cannot be told."""
        key = [word.lower() for word in _KEY_WORD.findall(path.rpartition(".")[2])]
        identifies = bool(key) and (key[-1] in _IDENTIFYING or (len(key) > 1 and key[-1] in ("number", "no")))
        if not text or len(text) > _LONGEST_IDENTIFIER:
            return None
        if _MOMENT.fullmatch(text):
            return self._supports_moment(text)
        if _NUMBER.fullmatch(text) and not identifies:
            return self._supports_number(text, key)
        is_address = "@" in text or "://" in text
        has_digit = any(map(str.isdigit, text))
        if (" " not in text and (is_address or has_digit)) or (identifies and has_digit):
            return self._spells(text) or (
                identifies and bool(_NUMBER.fullmatch(text)) and self._has_value(text)
            )
        if has_digit and ({"address", "street", "line"} & set(key) or _STREET.match(text)):
            # A street's name is often shortened, or its town added.
            return self._spells(" ".join(_ALPHANUMERIC.findall(text)[:2]))
        return True if self._spells(text) else None

    def _spells(self, text: str) -> bool:
        """Whatever its case, and whatever stands between its runs of letters and digits."""
        runs = _ALPHANUMERIC.findall(text.casefold())
        if f" {' '.join(runs)} " in self._runs:
            return True
        digits = "".join(runs)
        return digits.isdecimal() and any(
            digits.endswith(own) and len(digits) - len(own) <= 3 for own in self._phones
        )

    @cached_property
    def _runs(self) -> str:
        return f" {' '.join(_ALPHANUMERIC.findall(' '.join(self._texts).casefold()))} "

    @cached_property
    def _phones(self) -> set[str]:
        """Long numbers however they were grouped, less a leading zero, which a country's code replaces."""
        grouped = (
            regex.sub(r"\D", "", own)
            for text in self._texts
            for own in regex.findall(r"\d[\d ().-]{5,22}\d", text)
        )
        return {digits.lstrip("0") for digits in grouped if len(digits.lstrip("0")) >= 7}

    @cached_property
    def _values(self) -> list[Given]:
        return [
            Given(
                value,
                text[value.start : max(value.end, value.phrase_end)],
                "",
                number < len(self._turns),
                True,
            )
            for number, text in enumerate(self._texts)
            for value in find_values(text)
        ]

    @cached_property
    def _keys(self) -> set[str]:
        return {key for given in self._values for key in implied_keys(given.value)}

    def _has_value(self, text: str) -> bool:
        return any(not self._keys.isdisjoint(value.keys) for value in find_values(text))

    def _supports_number(self, text: str, key: Sequence[str]) -> bool | None:
        amount = abs(float(regex.sub(r"[^\d.]", "", text)))
        is_amount = not _AMOUNTS.isdisjoint(key) or next(iter(key), "") in ("number", "num")
        # A bare 2000 for $20 is a hundredfold error, unless its name says that it is in cents.
        amounts = [amount / 100] if {"cents", "pence", "minor"} & set(key) else [amount]
        if amount in (0, 1) or any(self._has_value(f"{own:.15g}") for own in (amount, *amounts)):
            return True
        if not is_amount and (amount <= _SMALL_COUNT or not _CHOSEN.isdisjoint(key)):
            return None
        given = self._values[:_MOST_GIVEN]
        units = dict.fromkeys(["", *(one.value.unit for one in given if one.value.is_money or not is_amount)])
        results = (
            Value(0, 0, "number", (f"#number {own:.15g}",), own, unit) for own in amounts for unit in units
        )
        # Written to many places, so that nothing counts as rounded.
        return any(
            work_out(result, f"{result.amount:.6f}", given)
            or (not is_amount and work_out_moment(result, given, None))
            for result in results
        )

    def _supports_moment(self, text: str) -> bool | None:
        values = find_values(text)
        if any(value.kind == "date" for value in values):
            values = [value for value in values if value.kind == "date"]  # its time may be in another zone
        for value in values:
            if not self._keys.isdisjoint(value.keys) or work_out_moment(
                value, self._values[:_MOST_GIVEN], None
            ):
                continue
            if value.kind == "time":
                return None
            # Without today's date, "next Friday" or "the 11th" cannot be worked out.
            day = regex.compile(rf"\b{value.parts[1] if value.parts else 0}(?:st|nd|rd|th)\b")
            is_relative = any(_RELATIVE_DAY.search(turn) or day.search(turn) for turn in self._turns)
            has_weekday = any(one.value.kind == "weekday" and one.is_close for one in self._values)
            return None if is_relative or has_weekday else False
        return True


def _leaves(value: object, schema: object, root: dict[str, Any], path: str) -> Iterator[tuple[str, str]]:
    """Each string and number with its path, but not the schema's own enums and defaults."""
    options = list(_options(schema, root))
    if isinstance(value, dict):
        for key, own in value.items():
            inner = [
                fields.get(key) for option in options if isinstance(fields := option.get("properties"), dict)
            ]
            yield from _leaves(own, {"anyOf": inner}, root, f"{path}.{key}".lstrip("."))
    elif isinstance(value, list):
        for place, own in enumerate(value):
            yield from _leaves(
                own, {"anyOf": [option.get("items") for option in options]}, root, f"{path}[{place}]"
            )
    elif isinstance(value, str) and value:
        listed = (
            own for option in options if isinstance(choices := option.get("enum"), list) for own in choices
        )
        fixed = (option[name] for option in options for name in ("default", "const") if name in option)
        if value not in map(str, (*listed, *fixed)):
            yield path, value


def _options(schema: object, root: dict[str, Any], depth: int = 0) -> Iterator[dict[str, Any]]:
    """A schema, and those that it refers to or combines."""
    if not isinstance(schema, dict) or depth > 4:
        return
    yield schema
    _, *steps = str(schema.get("$ref", "")).split("/")
    target: Any = root if steps else None
    for step in steps:
        target = target.get(step) if isinstance(target, dict) else None
    lists = (schema.get(name) for name in ("anyOf", "oneOf", "allOf"))
    for inner in (target, *(own for listed in lists if isinstance(listed, list) for own in listed)):
        yield from _options(inner, root, depth + 1)
