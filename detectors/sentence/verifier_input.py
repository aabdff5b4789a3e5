"""Turns a query into the verifier's tokens, and its tokens' results back into words'."""

from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from groundwire.detectors.bundle.profiles import Tier
from groundwire.detectors.sentence.interface import Query
from groundwire.detectors.sentence.pairs import PairEncoder
from groundwire.detectors.sentence.window_cache import Tokens
from groundwire.detectors.sources.provenance import Mark
from groundwire.detectors.text.ranges import overlaps

# A longer sentence or window is read in pieces. Together these fit DeBERTa's 512 positions.
_PIECE_TOKENS, _LEAD_IN_TOKENS, _PREMISE_TOKENS = 160, 64, 280
_WINDOW_TOKENS = 256
NO_PASSAGE = -1


class Text(NamedTuple):
    """A sentence, or a piece of a very long one, behind what leads up to it."""

    tokens: list[int]
    marks: list[int]
    judged: slice


class Encoded(NamedTuple):
    texts: list[Text]
    shares: NDArray[np.float32]  # [words, judged tokens]: a word is the mean of its tokens
    windows: list[Tokens]  # the evidence's, then what was said
    said: int  # how many of them are not evidence
    passages: NDArray[np.int64]  # for each token of the windows, its place among the query's passages


class VerifierInput:
    def __init__(self, tier: Tier) -> None:
        self._pairs, self._reads_once = PairEncoder(tier.model), tier.reads_once
        self._window = lru_cache(maxsize=4096)(self._cut_window)

    def encode(self, query: Query) -> Encoded:
        pairs = self._pairs
        tokens, places = pairs.tokenize(query.text)
        owners = overlaps(query.words, places).astype(np.float32)
        marks = (
            (owners * np.array(query.marks or [0] * len(query.words))[:, None]).max(0, initial=0).astype(int)
        )
        lead_in = pairs.tokenize(query.lead_in)[0][-_LEAD_IN_TOKENS:]
        if self._reads_once:
            before = [pairs.open, *lead_in, pairs.close]
            before_marks = [Mark.NONE, *[Mark.LEAD_IN] * len(lead_in), Mark.NONE]
        else:
            premise = pairs.tokenize(" ".join((*query.said, query.context)))[0][-_PREMISE_TOKENS:]
            before = [pairs.open, *premise, pairs.close, *lead_in]
            before_marks = [*[Mark.NONE] * (len(premise) + 2), *[Mark.LEAD_IN] * len(lead_in)]
        texts = []
        for first in range(0, len(tokens), _PIECE_TOKENS):
            piece = slice(first, first + _PIECE_TOKENS)
            judged = slice(len(before), len(before) + len(tokens[piece]))
            texts.append(
                Text(
                    [*before, *tokens[piece], pairs.close], [*before_marks, *marks[piece], Mark.NONE], judged
                )
            )
        shares = owners / owners.sum(-1, keepdims=True).clip(1)
        return Encoded(texts, shares, *self._windows(query))

    def pair(self, premise: str, claim: str) -> list[int]:
        pair = self._pairs.encode(premise, claim)
        return pair.premise + pair.claim

    def _windows(self, query: Query) -> tuple[list[Tokens], int, NDArray[np.int64]]:
        windows: list[Tokens] = []
        passages, first, said = [np.empty(0, np.int64)], 0, 0
        for lines in (*query.windows, *((text,) for text in query.said)) if self._reads_once else ():
            pieces, owners = self._window(lines)
            windows += pieces
            passages.append(np.where(owners == NO_PASSAGE, NO_PASSAGE, owners + first))
            first += len(lines) - 1
            said += len(pieces) * (len(lines) == 1)
        return windows, said, np.concatenate(passages)

    def _cut_window(self, lines: tuple[str, ...]) -> tuple[list[Tokens], NDArray[np.int64]]:
        """The first line is no passage."""
        tokens, places = self._pairs.tokenize(" ".join(lines))
        starts = list(accumulate(len(line) + 1 for line in lines))
        lines_of = np.searchsorted(starts, [end - 1 for _, end in places], "right") - 1
        pieces, owners = [], [np.empty(0, np.int64)]
        for first in range(0, len(tokens), _WINDOW_TOKENS):
            piece = slice(first, first + _WINDOW_TOKENS)
            pieces.append((self._pairs.open, *tokens[piece], self._pairs.close))
            owners.append(np.pad(lines_of[piece], 1, constant_values=NO_PASSAGE))
        return pieces, np.concatenate(owners)
