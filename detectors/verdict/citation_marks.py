"""Checks that a mark such as "[2]" names a source that exists and bears on its sentence."""

from collections.abc import Collection
from functools import cached_property

import regex

from groundwire.detectors.sources.index import SourceIndex
from groundwire.detectors.text.claims import Claim

_LABEL = regex.compile(
    r"(?i)\[(?:[a-z]+[ _-]?)?(\d{1,3})\]|(?:passage|source|doc|document|chunk)[ _#-]{0,2}(\d{1,3})\b"
)
_LEAST_TERMS = 3
_SUPPORTING_SHARE = 0.6  # of a sentence's terms, which another source must hold
_CITED_SHARE = 0.5  # of those, under which the cited one is the wrong one


class CitationMarks:
    """Follows one answer. Sources are numbered by their own labels, or else by their ids, or else from 1."""

    def __init__(self, index: SourceIndex) -> None:
        self._index = index
        self._first = 1

    @cached_property
    def _given(self) -> list[int]:
        return [number for number, source in enumerate(self._index.sources) if not source.from_message]

    @cached_property
    def _labelled(self) -> dict[int, set[int]]:
        """The passages under each number that the sources give themselves."""
        sources, found, label, previous = self._index.sources, dict[int, set[int]](), None, None
        has_ids = any(sources[number].id != str(number) for number in self._given)
        for number, passage in enumerate(self._index.passages):
            if passage.source != previous:
                named = _LABEL.fullmatch(name := sources[passage.source].id) or _LABEL.fullmatch(f"[{name}]")
                label, previous = named if has_ids else None, passage.source
            if label := _LABEL.match(passage.text.lstrip("#* ")) or label:
                found.setdefault(int(label[1] or label[2]), set()).add(number)
        return found

    def wrong(self, claim: Claim) -> list[int]:
        """The words that are a wrong mark's number."""
        if not claim.cited:
            return []
        numbers = {word: int(claim.sentence.words[word].text) for word in claim.cited}
        self._first = min(self._first, *numbers.values())
        if not self._labelled and len(self._given) < 2:
            # One text may number its parts in a way that is not known here.
            return [word for word, n in numbers.items() if n > 1 and str(n) not in self._index.holders]
        named = {word: self._named(number) for word, number in numbers.items()}
        if missing := [
            word for word, own in named.items() if own is None and not self._is_footnote(numbers[word])
        ]:
            return missing
        # A mark before a sentence's words may belong to the sentence before.
        if (
            None in named.values()
            or not any(claim.places[: claim.cited[-1]])
            or len(claim.terms) < _LEAST_TERMS
        ):
            return []
        cited = self._held(claim, set().union(*filter(None, named.values())))
        best = self._held(claim, claim.retrieved[:1])
        return claim.cited if best >= _SUPPORTING_SHARE and cited < _CITED_SHARE * best else []

    def _named(self, number: int) -> set[int] | None:
        if self._labelled:
            return self._labelled.get(number)
        if not 0 <= (place := number - self._first) < len(self._given):
            return None
        return {n for n, passage in enumerate(self._index.passages) if passage.source == self._given[place]}

    def _is_footnote(self, number: int) -> bool:
        return any(f"[{number}]" in source.text for source in self._index.sources)

    def _held(self, claim: Claim, passages: Collection[int]) -> float:
        """The share of the claim's terms that are in those passages, by their rarity."""
        terms, index = sorted(claim.terms), self._index
        held = (key for key in terms if any(key in index.terms[number] for number in passages))
        return sum(map(index.rarity, held)) / sum(map(index.rarity, terms))
