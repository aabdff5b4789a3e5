"""Splits a source into short passages that read on their own and remember where they came from."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import regex

from groundwire.detectors.sources.tables import Table
from groundwire.streaming.segmenter import split_sentences

_JSON_TOKEN = regex.compile(r'"(?:[^"\\]++|\\.)*+"|[{}\[\]]|[^\s,:{}\[\]"]+')
_JSON_CHARACTER = regex.compile(r"(?is)\\ud[89ab]..\\ud[c-f]..|\\u....|\\.|.")
_KEY_BREAK = regex.compile(r"(?<=\p{Ll})(?=\p{Lu})|_+")
_SURROGATE = regex.compile("[\ud800-\udfff]")
_LITERALS = {"null": "unknown", "true": "yes", "false": "no"}
_LONG_VALUE_CHARS = 100
_ROW_CHARS = 220
_KEY_CHARS = 60


class Part(NamedTuple):
    """`text[at:until]` of a passage stands for `source[start:end]`, character for character if `verbatim`."""

    at: int
    until: int
    start: int
    end: int
    verbatim: bool


class Passage(NamedTuple):
    source: int
    text: str
    parts: tuple[Part, ...]
    path: str = ""  # the JSON keys above it
    starts_line: bool = True

    @property
    def labelled(self) -> str:
        return f"{self.path}: {self.text}" if self.path else self.text


def split_passages(source: int, text: str) -> Iterator[Passage]:
    return _JsonReader(source, text).passages() if _is_json(text) else _prose(source, text)


def render(passages: list[Passage]) -> str:
    """The passages as a language model reads them. A JSON path is written once for a run of fields."""
    pieces = []
    previous = None
    for passage in passages:
        if previous and previous.source != passage.source:
            pieces.append("\n\n")
            previous = None
        elif previous:
            pieces.append("\n" if passage.starts_line else " ")
        pieces.append(passage.text if previous and previous.path == passage.path else passage.labelled)
        previous = passage
    return "".join(pieces)


def _is_json(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict | list)
    except (ValueError, RecursionError):
        return False


def _prose(source: int, text: str) -> Iterator[Passage]:
    table = Table()
    for sentence in split_sentences(text):
        if not sentence.words:
            continue
        start, end = sentence.words[0].start, sentence.words[-1].end
        line = text[start:end]
        if cells := table.read(line):
            row = ", ".join(cell.label + line[cell.start : cell.end] for cell in cells)
            yield Passage(source, row, (Part(0, len(row), start, end, False),))
        elif not all(word.is_symbol for word in sentence.words):
            part = Part(0, len(line), start, end, True)
            yield Passage(source, line, (part,), starts_line="\n" in sentence.words[0].gap)


@dataclass
class _Level:
    """An open JSON object or array."""

    is_object: bool
    path: tuple[str, ...]
    is_row: bool  # its fields belong together: an array, or an object inside one
    key: str | None = None
    key_start: int = 0
    text: str = ""
    parts: list[Part] = field(default_factory=list)


class _JsonReader:
    """Flattens JSON to "path: value" lines. `json` keeps no positions, so this walks the tokens itself."""

    def __init__(self, source: int, text: str) -> None:
        self._source = source
        self._text = text

    def passages(self) -> Iterator[Passage]:
        levels = [_Level(False, (), False)]
        for token in _JSON_TOKEN.finditer(self._text):
            level, raw = levels[-1], token.group()
            if raw in ("{", "["):
                yield from self._flush(level)
                path = (*level.path[-1:], level.key) if level.key else level.path
                levels.append(
                    _Level(raw == "{", path, raw == "[" or (len(levels) > 1 and not level.is_object))
                )
                level.key = None
            elif raw in ("}", "]"):
                yield from self._flush(levels.pop())
            elif level.is_object and level.key is None:
                level.key = _KEY_BREAK.sub(" ", _unescape(raw)[:_KEY_CHARS]).strip()
                level.key_start = token.start()
            else:
                yield from self._value(level, raw, token.start())
                level.key = None

    def _value(self, level: _Level, raw: str, start: int) -> Iterator[Passage]:
        label = f"{level.key}: " if level.key else ""
        if len(raw) > _LONG_VALUE_CHARS and raw[0] == '"':
            yield from self._flush(level)
            yield from self._long_string(" ".join(filter(None, (*level.path[-1:], level.key))), raw, start)
            return
        if len(level.text) + len(raw) > _ROW_CHARS:
            yield from self._flush(level)
        level.text += ", " if level.text else ""
        at = len(level.text)
        level.text += label + (_unescape(raw) if raw[0] == '"' else _LITERALS.get(raw, raw))
        field_start = level.key_start if level.is_object else start
        level.parts.append(Part(at, len(level.text), field_start, start + len(raw), False))
        if not level.is_row:
            yield from self._flush(level)

    def _long_string(self, path: str, raw: str, start: int) -> Iterator[Passage]:
        text = _unescape(raw)
        places = [start + 1 + unit.start() for unit in _JSON_CHARACTER.finditer(raw[1:-1])]
        places.append(start + len(raw) - 1)
        for index, passage in enumerate(_prose(self._source, text)):
            (part,) = passage.parts
            first, last = places[part.start], places[part.end]
            verbatim = part.verbatim and last - first == part.until
            moved = part._replace(start=first, end=last, verbatim=verbatim)
            yield passage._replace(parts=(moved,), path=path, starts_line=index == 0)

    def _flush(self, level: _Level) -> Iterator[Passage]:
        if level.text:
            yield Passage(self._source, level.text, tuple(level.parts), " ".join(level.path))
        level.text, level.parts = "", []


def _unescape(string: str) -> str:
    return _SURROGATE.sub("\ufffd", json.loads(string))
