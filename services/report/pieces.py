"""Cuts an answer or a source at the offsets of a result."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from groundwire.streaming.events import Evidence, Offsets, Span
from groundwire.streaming.offsets import measure, prefix, whole_characters


class Piece(NamedTuple):
    text: str
    span: Span | None
    released: bool


def answer_pieces(answer: str, spans: Sequence[Span], release: int, unit: Offsets) -> Iterator[Piece]:
    starting = {span.start: span for span in spans}
    cuts = [release, *starting, *(span.end for span in spans)]
    for start, text in _cut(whole_characters(answer), cuts, unit):
        yield Piece(text, starting.get(start), start < release)


def source_pieces(source: str, evidence: Sequence[Evidence], unit: Offsets) -> Iterator[tuple[str, bool]]:
    """Each piece, and whether it is evidence. Several sources may share an id, so the text must match too."""
    own = {
        (found.start, found.end)
        for found in set(evidence)
        if source.startswith(found.text, len(prefix(source, found.start, unit)))
    }
    for start, text in _cut(source, (edge for edges in own for edge in edges), unit):
        yield text, any(first <= start < last for first, last in own)


def _cut(text: str, cuts: Iterable[int], unit: Offsets) -> Iterator[tuple[int, str]]:
    at = 0
    for start, end in pairwise(sorted({0, *cuts, measure(text, unit)})):
        piece = prefix(text[at : at + end - start], end - start, unit)
        at += len(piece)
        yield start, piece
