"""The judge's reply. Nothing in it counts unless it is well formed, and no quote unless it is in the text."""

import re
from collections.abc import Iterator, Sequence
from html import unescape
from typing import Literal, NamedTuple

import msgspec

from groundwire.detectors.sentence.judge.prompt import evidence_ranges
from groundwire.detectors.text.ranges import Range
from groundwire.streaming.conversation import SourceText
from groundwire.streaming.events import Evidence, Label

_MOST_QUOTES, _QUOTE_CHARS = 3, 2_000
_QUOTES = {"type": "array", "items": {"type": "string"}}
_FIELDS = {
    "evidence": _QUOTES,
    "reason": {"type": "string"},
    "verdict": {"type": "string", "enum": ["supported", "contradicted", "unsupported"]},
    "wrong": _QUOTES,
}
SCHEMA = {"type": "object", "properties": _FIELDS, "required": [*_FIELDS], "additionalProperties": False}


class Nonsense(ValueError):
    pass


class _Reply(msgspec.Struct):
    verdict: Literal["supported", "contradicted", "unsupported"]
    wrong: list[str] = []
    evidence: list[str] = []


class Opinion(NamedTuple):
    label: Label | None  # None leaves the sentence alone
    wrong: list[Range]  # in the sentence
    quotes: list[str]  # of the evidence, as the judge gave them


def read_opinion(reply: str, sentence: str) -> Opinion:
    """Raises `Nonsense`. A server that does not enforce the schema may add reasoning or a code fence."""
    reply = reply.rpartition("</think>")[2].strip().removeprefix("```json").strip("`")
    try:
        said = msgspec.json.decode(reply, type=_Reply)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise Nonsense from None
    quotes = said.evidence[:_MOST_QUOTES]
    if said.verdict == "supported":
        if any(quote.strip() for quote in said.wrong):
            raise Nonsense
        return Opinion(None, [], quotes)
    wrong = [
        found for quote in said.wrong[:_QUOTE_CHARS] if (found := _find(quote, sentence, 0, len(sentence)))
    ]
    if not wrong:
        raise Nonsense
    return Opinion(said.verdict, wrong, quotes)


def found_evidence(quotes: Sequence[str], sources: Sequence[SourceText]) -> list[Evidence]:
    def places(quote: str) -> Iterator[Evidence]:
        for source in sources:
            for within in evidence_ranges(source):
                if found := _find(quote, source.text, *within):
                    yield Evidence(source.id, *found, source.text[slice(*found)])

    return list(dict.fromkeys(first for quote in quotes if (first := next(places(quote), None))))


def _find(quote: str, text: str, start: int, end: int) -> Range | None:
    """As whole words, so that "5" is not found in "15". White space and letter case may differ."""
    if len(quote) > _QUOTE_CHARS:
        return None
    for spelling in dict.fromkeys([unescape(quote), quote]):
        pieces = r"\s*+".join(map(re.escape, spelling.split()))
        found = pieces and re.compile(rf"(?<![^\W_]){pieces}(?![^\W_])", re.I).search(text, start, end)
        if found:
            return found.span()
    return None
