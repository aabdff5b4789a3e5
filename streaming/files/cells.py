"""A field's value, from what people and programs put in a cell."""

import math
import re
from datetime import datetime, time
from typing import Any

from groundwire.streaming.files.printed_lists import read_list
from groundwire.streaming.sources import plain_sources

# With the words of spreadsheets in German, French and Spanish.
_TRUE = "true t yes y 1 1.0 pass passed faithful grounded factual wahr vrai verdadero"
_FALSE = "false f no n 0 0.0 fail failed unfaithful ungrounded hallucinated falsch faux falso"
_TRUTH = dict.fromkeys(_TRUE.split(), True) | dict.fromkeys(_FALSE.split(), False)
_JOINING_BAR = re.compile(r"(?<! )\||\|(?! )")
_DECIMAL_COMMA = re.compile(r",(?!\d{3}$)")  # before three digits, it may mark thousands
_TABLE_RULE = re.compile(r"\| ?:?--|--:? ?\|")


def is_blank(value: object, in_cells: bool) -> bool:
    """NaN is how pandas writes a missing value."""
    if isinstance(value, str):
        return in_cells and (not value or value.isspace())
    return value is None or (isinstance(value, float) and math.isnan(value))


def cell_value(field: str, value: Any, in_cells: bool) -> Any:
    """What is not understood is left for validation to name, or raises a `ValueError` to follow the name."""
    match field:
        case "faithful" | "pasted_context":
            return _truth(value)
        case "weight":
            return _weight(value)
        case "spans" | "unsure":
            return _ranges(_listed(value))
        case "messages":
            return _listed(value)
        case "sources":
            return _passages(_text(value) if in_cells else value)
        case "id" | "group" if isinstance(value, float) and value.is_integer():
            return int(value)
        case "id" | "group" if type(value) is int:
            return value
    return _text(value) if in_cells else value


def split_at_bars(text: str) -> list[str]:
    """DeepEval joins passages with a bare `|`, and escapes none. A Markdown table is no use in pieces."""
    if _TABLE_RULE.search(text):
        return [text]
    return [passage for passage in _JOINING_BAR.split(text) if passage.strip()]


def _text(value: Any) -> Any:
    """A spreadsheet makes a number or a date of any text that looks like one."""
    if isinstance(value, str | list | dict):
        return value
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            raise ValueError("holds bytes that are not UTF-8") from None
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def _truth(value: object) -> bool | None:
    word = str(value).strip().lower()
    if word and word not in _TRUTH:
        raise ValueError("is neither true nor false: write true, yes, pass or 1, or false, no, fail or 0")
    return _TRUTH.get(word)


def _weight(value: object) -> float:
    try:
        weight = float(_DECIMAL_COMMA.sub(".", str(value).strip()))
    except ValueError:
        weight = math.nan
    if not 0 < weight < math.inf:
        raise ValueError("is not a number above 0, such as 2.5")
    return weight


def _listed(value: object) -> object:
    listed = read_list(value) if isinstance(value, str) else None
    return value if listed is None else listed


def _ranges(value: object) -> object:
    """Each may be `[start, end]` or `[start, end, type]`. Parquet gives a null for a key that one lacks."""
    if not isinstance(value, list):
        return value
    named = (
        dict(zip(("start", "end", "type"), one, strict=False)) if isinstance(one, list) else one
        for one in value
    )
    return [
        {key: part for key, part in one.items() if part is not None} if isinstance(one, dict) else one
        for one in named
    ]


def _passages(value: object) -> object:
    """A text that is a list of anything but passages, such as a tool's result, is one source."""
    listed = _listed(value)
    if listed is value:
        return value
    passages = plain_sources(listed)
    are_passages = all(isinstance(one, str) or (isinstance(one, dict) and "text" in one) for one in passages)
    return listed if are_passages else [value]
