"""Splits a source into short passages that read on their own and remember where they came from."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import regex

from groundwire.detectors.sources.tables import Table, cell_pattern
from groundwire.detectors.text.markup import blank_tags
from groundwire.streaming.conversation import SourceText
from groundwire.streaming.segmenter import Word, split_sentences

_JSON_TOKEN = regex.compile(r'"(?:[^"\\]++|\\.)*+"|[{}\[\]]|[^\s,:{}\[\]"]+')
_JSON_CHARACTER = regex.compile(r"(?is)\\ud[89ab]..\\ud[c-f]..|\\u....|\\.|.")
_KEY_BREAK = regex.compile(r"(?<=\p{Ll})(?=\p{Lu})|_+")
_SURROGATE = regex.compile("[\ud800-\udfff]")
_LITERALS = {"null": "unknown", "true": "yes", "false": "no"}
_LONG_VALUE_CHARS = 100
_ROW_CHARS = 220
_PATH_KEYS = 3
_KEY_CHARS = 60
_PADDED_CHARS = 1000
_LEAST_WRAPPED = 4  # words in a line that ran out of room
_THOUSANDS = regex.compile(r"\d,\d{3}")
_HEADING = regex.compile(r"#{1,6} |\*\*[^*]+\*\*:?$")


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
    listed: int = 0  # if it begins a table's row or an array's object: which one, from 1

    @property
    def is_prose(self) -> bool:
        return bool(self.parts) and self.parts[0].verbatim

    @property
    def labelled(self) -> str:
        return f"{self.path}: {self.text}" if self.path else self.text


def split_passages(source: int, text: str) -> Iterator[Passage]:
    return _JsonReader(source, text).passages() if _is_json(text) else _prose(source, text)


def source_passages(number: int, source: SourceText) -> Iterator[Passage]:
    """A tool's call comes before its result. It has no parts, as it is not in the result's text."""
    if source.call:
        name, _, arguments = source.call.partition(" ")
        yield Passage(number, f"tool: {_KEY_BREAK.sub(' ', name)}", ())
        for passage in split_passages(number, arguments):
            yield passage._replace(parts=(), path=f"arguments {passage.path}".strip())
    for start, end in source.within or [(0, len(source.text))]:
        for passage in split_passages(number, source.text[start:end]):
            parts = (part._replace(start=start + part.start, end=start + part.end) for part in passage.parts)
            yield passage._replace(parts=tuple(parts))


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
    table, heading, text = Table(), "", blank_tags(text)
    for words in _unwrapped(text):
        start, end = words[0].start, words[-1].end
        line = text[start:end].replace("\r", " ").replace("\n", " ")
        verbatim = len(line) <= _PADDED_CHARS
        if not verbatim:
            line = " ".join(line.split())
        if cells := table.read(line, words[0].gap):
            line = ", ".join(cell.label + line[cell.start : cell.end] for cell in cells)
            yield Passage(source, line, (Part(0, len(line), start, end, False),), heading, listed=table.rows)
        elif not all(word.is_symbol for word in words):
            is_heading = _HEADING.match(line)
            # Under a heading, a list item or a row says nothing of whose it is.
            path = heading if line[0] in "-*•" and not is_heading else ""
            heading = line.strip("#* :")[:_KEY_CHARS] if is_heading else heading
            yield Passage(
                source, line, (Part(0, len(line), start, end, verbatim),), path, "\n" in words[0].gap
            )


def _unwrapped(text: str) -> Iterator[tuple[Word, ...]]:
    """Each sentence's words, joined again where a PDF or an email broke its lines."""
    held: tuple[Word, ...] = ()
    for sentence in split_sentences(text):
        words = sentence.words
        if not words:
            continue
        wraps = (
            held and not held[-1].text.endswith((".", "!", "?", ":", "|")) and _LEAST_WRAPPED < len(held) < 60
        )
        runs_on = words[0].text.islower() and all(word.text != ":" for word in words[:4])
        if (
            wraps
            and runs_on
            and words[0].gap.count("\n") == 1
            and " " in sentence.text.strip() + held[-1].gap
            and not _heads_a_table(sentence.text.strip())
        ):
            held += words
            continue
        if held:
            yield held
        held = words
    if held:
        yield held


def _heads_a_table(line: str) -> bool:
    """A wrapped line may hold "1,200"."""
    return cell_pattern(line) is not None and not _THOUSANDS.search(line)


@dataclass
class _Level:
    """An open JSON object or array."""

    is_object: bool
    path: tuple[str, ...]
    is_row: bool  # its fields belong together: an array, or an object inside one
    key: str | None = None
    key_start: int = 0
    name: str = ""  # a row's first string, which says whose its later passages are
    named: bool = False  # whether the passage with that string is out
    objects: int = 0  # in an array, so far
    listed: int = 0  # an object's place in its array, until its first passage is out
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
                path = (*level.path, *filter(None, (level.name, level.key)))[-_PATH_KEYS:]
                levels.append(
                    _Level(raw == "{", path, raw == "[" or (len(levels) > 1 and not level.is_object))
                )
                if raw == "{" and level.is_row and not level.is_object:
                    levels[-1].listed = level.objects = level.objects + 1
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
        value = _unescape(raw) if raw[0] == '"' else _LITERALS.get(raw, raw[:_LONG_VALUE_CHARS])
        level.text += label + value
        if level.is_row and level.is_object and raw[0] == '"':
            level.name = level.name or value[:_KEY_CHARS]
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
            path = (*level.path, level.name) if level.named else level.path
            level.named = bool(level.name)
            yield Passage(self._source, level.text, tuple(level.parts), " ".join(path), listed=level.listed)
            level.listed = 0
        level.text, level.parts = "", []


def _unescape(string: str) -> str:
    return _SURROGATE.sub("\ufffd", json.loads(string))
