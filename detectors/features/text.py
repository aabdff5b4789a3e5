"""The temporal paper's 20 text features. Each depends only on the words so far."""

import math
from collections import deque

from groundwire.detectors.sources.index import SourceIndex
from groundwire.detectors.text.terms import is_content, term
from groundwire.streaming.segmenter import Word

TEXT_FEATURES = 20
PLACE_COLUMNS = (3, 4, 8)  # the word's position, twice, and the overlap over the answer so far
_FAR = 300  # words; training answers are seldom longer, so later ones all count as this far in
_TYPICAL_ANSWER = 120  # stands in for the length, which is not known yet


class TextFeatures:
    def __init__(self, index: SourceIndex, asked: set[str]) -> None:
        self._index, self._asked = index, asked
        self._position = self._run = 0
        self._said: set[str] = set()
        self._last = ("", "")
        self._novelty: deque[float] = deque([0.0] * 20, maxlen=20)  # the newest first
        self._overlap, self._novelty_rate = 1.0, 0.0

    def read(self, word: Word) -> list[float]:
        key, is_symbol, content = term(word.text), word.is_symbol, is_content(word.text)
        known = is_symbol or key in self._index.holders
        bigram = (self._last[1], key) in self._index.bigrams
        trigram = (*self._last, key) in self._index.trigrams
        repeated = key in self._said
        self._position = min(self._position + 1, _FAR)
        if not is_symbol:
            self._said.add(key)
            self._last = self._last[1], key
            self._novelty.appendleft(not known)
            self._overlap += (known - self._overlap) / self._position
            self._novelty_rate += (self._novelty[0] - self._novelty_rate) / 8
        if content:
            self._run = 0 if known else self._run + 1
        recent = list(self._novelty)
        return [
            min(len(word.text), 20) / 10,
            any(map(str.isdigit, word.text)),
            word.text[0].isupper(),
            math.log(self._position) / 5,
            self._position / (self._position + _TYPICAL_ANSWER),
            known,
            bigram,
            trigram,
            self._overlap,
            self._novelty_rate,
            math.log1p(min(self._run, 20)),
            sum(recent[:5]) / 5,
            sum(recent[:10]) / 10,
            sum(recent) / 20,
            recent[0] - recent[1],
            recent[0] - 2 * recent[1] + recent[2],
            is_symbol,
            content,
            key in self._asked,
            repeated,
        ]
