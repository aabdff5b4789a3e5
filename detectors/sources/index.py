"""Indexes all of a stream's sources once, and retrieves the passages that bear on a sentence."""

import math
from collections.abc import Iterable, Sequence
from itertools import chain, count, pairwise

import numpy as np
from numpy.typing import NDArray

from groundwire.detectors.sources.passages import Passage, source_passages
from groundwire.detectors.text.terms import is_content, term
from groundwire.detectors.text.values import Value, find_values, implied_keys
from groundwire.streaming.conversation import SourceText, source_texts
from groundwire.streaming.segmenter import split_words

_CONTEXT_WEIGHT = 0.3
_COVERED_WEIGHT = 0.3
_PASSAGE_OVERHEAD_CHARS = 20


def search_terms(text: str) -> set[str]:
    terms = {term(word.text) for word in split_words(text) if is_content(word.text)}
    return terms.union(*(value.keys for value in find_values(text)))


class SourceIndex:
    """Built a slice at a time, so that one huge source does not stall the other streams."""

    def __init__(self, sources: Sequence[SourceText]) -> None:
        self.sources = sources
        self.passages: list[Passage] = []
        self.terms: list[frozenset[str]] = []  # for each passage
        self.values: list[list[Value]] = []
        self.holders: dict[str, list[int]] = {}  # the passages that hold each term
        self.bigrams: set[tuple[str, str]] = set()
        self.trigrams: set[tuple[str, str, str]] = set()
        self._lists: dict[int, list[int]] = {}  # the rows of one list share the cell that holds its length
        self._open_lists: dict[tuple[int, str], list[int]] = {}
        self._unread = chain.from_iterable(map(source_passages, count(), sources))
        self._lengths = np.empty(0)

    @classmethod
    def of(cls, texts: Sequence[str]) -> "SourceIndex":
        index = cls(source_texts(texts))
        index.build(math.inf)
        return index

    def build(self, chars: float) -> bool:
        """Indexes about that many more characters, and says whether all are done."""
        for passage in self._unread:
            self._add(passage)
            chars -= len(passage.labelled) + _PASSAGE_OVERHEAD_CHARS
            if chars <= 0:
                return False
        if len(self._lengths) < len(self.passages):
            self._lengths = np.array([len(passage.labelled) for passage in self.passages])
        return True

    def _add(self, passage: Passage) -> None:
        terms = [term(word.text) for word in split_words(passage.labelled) if not word.is_symbol]
        values = find_values(passage.labelled)
        self.terms.append(frozenset(terms).union(*map(implied_keys, values)))
        for key in self.terms[-1]:
            self.holders.setdefault(key, []).append(len(self.passages))
        if passage.listed:
            place = passage.source, passage.path
            if passage.listed == 1 or place not in self._open_lists:
                self._open_lists[place] = [0]
            self._lists[len(self.passages)] = self._open_lists[place]
            self._open_lists[place][0] = passage.listed
        self.passages.append(passage)
        self.values.append(values)
        self.bigrams.update(pairwise(terms))
        self.trigrams.update(zip(terms, terms[1:], terms[2:], strict=False))

    def list_length(self, number: int) -> int:
        """Of the table or array in which this passage begins a row; 0 if it begins none."""
        return self._lists[number][0] if number in self._lists else 0

    def rarity(self, key: str) -> float:
        """1 for a term in one passage, less for one in many. More passages without it change nothing."""
        return 1 / (1 + math.log(len(self.holders.get(key, ())) or 1))

    def coverage(self, terms: Iterable[str]) -> NDArray[np.float64]:
        """For each passage, the summed rarity of the terms that it holds."""
        scores = np.zeros(len(self.passages))
        for key in sorted(terms):  # a fixed order of addition keeps ties the same in every process
            if key in self.holders:
                scores[self.holders[key]] += self.rarity(key)
        return scores

    def retrieve(self, terms: set[str], context: set[str], max_chars: int) -> list[int]:
        """Passages, best first, that together cover the terms. `context` breaks ties."""
        background = _CONTEXT_WEIGHT * self.coverage(context - terms) + _COVERED_WEIGHT * self.coverage(terms)
        background -= self._lengths * 1e-4
        chosen: list[int] = []
        uncovered, room = terms, max_chars
        is_short = self._lengths.sum() < 2 * max_chars
        while len(chosen) < len(self.passages):
            scores = background + self.coverage(uncovered)
            if chosen:
                scores[self._lengths > room] = -math.inf
                scores[chosen] = -math.inf
            best = int(scores.argmax())
            # Short sources fill the room: a paraphrase may share no word with its passage.
            if chosen and scores[best] <= (-math.inf if is_short else 0):
                break
            chosen.append(best)
            uncovered = uncovered - self.terms[best]
            room -= self._lengths[best]
            # What follows a relevant passage often goes on about it, with a pronoun for its name.
            following = best + 1
            if (
                following < len(self.passages)
                and self.passages[following].source == self.passages[best].source
            ):
                background[following] += 0.1 * (len(chosen) == 1)
        return chosen
