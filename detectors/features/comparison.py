"""A claim beside its premise, word by word: what the features and the evidence are both read from."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from groundwire.detectors.sources.premise import Premise
from groundwire.detectors.text.claims import Claim
from groundwire.detectors.text.ranges import Range
from groundwire.detectors.text.terms import NEGATIONS, fold, is_content, term
from groundwire.detectors.text.values import Value, find_values, implied_keys
from groundwire.streaming.segmenter import split_words

_CLAUSE_ENDS = (".", ";", "!", "?", "but", "while", "although", "though", "however", "because")
_NEGATION_REACH = 10
_NEIGHBOURS = 4  # on each side


class Token(NamedTuple):
    """A word that is more than punctuation."""

    place: Range
    text: str
    keys: frozenset[str]  # its stem, and those of the value that it is part of
    value: Value | None
    is_content: bool
    negated: bool
    clause: int


def tokenize(text: str, places: Sequence[Range], *, implied: bool) -> list[Token | None]:
    """A token for each place, or None for punctuation."""
    values = find_values(text)
    tokens: list[Token | None] = []
    clause, since_negation = 0, _NEGATION_REACH
    for start, end in places:
        word = text[start:end]
        if (folded := fold(word)) in _CLAUSE_ENDS or word[0] in _CLAUSE_ENDS:
            clause, since_negation = clause + 1, _NEGATION_REACH
        if not any(map(str.isalnum, word)):
            tokens.append(None)
            continue
        since_negation = 0 if folded in NEGATIONS else since_negation + 1
        inside = [value for value in values if value.start < end and start < value.end]
        keys = frozenset([term(word)]).union(*(implied_keys(v) if implied else v.keys for v in inside))
        content = is_content(word) or bool(inside)
        negated = since_negation < _NEGATION_REACH
        tokens.append(
            Token((start, end), word, keys, inside[0] if inside else None, content, negated, clause)
        )
    return tokens


@lru_cache(maxsize=64)
def _premise_tokens(text: str) -> list[Token]:
    places = [(word.start, word.end) for word in split_words(text)]
    return [token for token in tokenize(text, places, implied=True) if token]


class Comparison:
    def __init__(self, claim: Claim, premise: Premise) -> None:
        self.claim, self.premise = claim, premise
        numbers = [number for number, place in enumerate(claim.places) if place]
        tokens = tokenize(claim.text, [place for place in claim.places if place], implied=False)
        self.ours = {number: token for number, token in zip(numbers, tokens, strict=True) if token}
        self.theirs = _premise_tokens(premise.text)
        self.passage_of = [premise.locate(token.place[0])[0] for token in self.theirs]
        self._where = defaultdict(list)
        for place, token in enumerate(self.theirs):
            for key in token.keys:
                self._where[key].append(place)
        self.matches = {number: self.find(token.keys) for number, token in self.ours.items()}
        self.claimed = set().union(*self.matches.values())
        self.content = [number for number, token in self.ours.items() if token.is_content]
        self._neighbours = {number: self._around(number) for number in self.ours}
        self._matches_in: dict[tuple[int, int], list[int]] = {}  # by claim word and passage
        for number in self.content:
            for place in self.matches[number]:
                self._matches_in.setdefault((number, self.passage_of[place]), []).append(place)

    def find(self, keys: frozenset[str]) -> set[int]:
        return {place for key in keys for place in self._where.get(key, ())}

    def fit(self, number: int, place: int) -> float:
        """How well the words around a premise word match those around a claim's word, from 0 to 1."""
        neighbours, passage = self._neighbours[number], self.passage_of[place]
        total = 0.0
        for neighbour in neighbours:
            if beside := self._matches_in.get((neighbour, passage)):
                expected = place + (neighbour - number) / 2
                total += 0.4 + 0.6 / (1 + min(abs(other - expected) for other in beside) / 3)
        return total / max(len(neighbours), 1)

    def _around(self, number: int) -> list[int]:
        """The claim's content words around one, besides those of its own value."""
        value = self.ours[number].value
        others = [
            n for n in self.content if n != number and (value is None or self.ours[n].value is not value)
        ]
        before = bisect_left(others, number)
        return others[max(before - _NEIGHBOURS, 0) : before + _NEIGHBOURS]

    def rivals(self, number: int) -> list[int]:
        """Premise words that could stand where this value or name does, and differ from it."""
        ours = self.ours[number]
        if ours.value:
            alike = (bool(token.value and token.value.kind == ours.value.kind) for token in self.theirs)
        elif ours.text[0].isupper() and ours.is_content and ours.place[0]:
            alike = (token.text[0].isupper() and token.is_content for token in self.theirs)
        else:
            return []
        return [
            place for place, is_alike in enumerate(alike) if is_alike and place not in self.matches[number]
        ]
