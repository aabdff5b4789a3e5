"""The aligner's reply, word by word."""

import numpy as np
from numpy.typing import NDArray

from groundwire.detectors.features.comparison import Comparison
from groundwire.detectors.sentence.interface import Reply
from groundwire.detectors.sources.premise import Premise, masked_words
from groundwire.detectors.text.ranges import overlaps

ALIGNER_FEATURES = 6
SHARPNESS = 20.0  # turns cosines into logits
_UNREAD = -1.0  # the cosine of a word that the aligner did not read


class Alignment:
    def __init__(self, comparison: Comparison, read: Premise, reply: Reply) -> None:
        """`read` is the aligner's premise, a part of the comparison's."""
        self._comparison = comparison
        shifts = dict(zip(comparison.premise.passages, comparison.premise.starts, strict=True))
        places = []
        for start, end in reply["places"].tolist():
            passage, offset = read.locate(end)
            places.append((shifts[passage] + offset - (end - start), shifts[passage] + offset))
        words = overlaps([token.place for token in comparison.theirs], places)
        cosines = np.where(words, reply["cosines"][:, None].astype(np.float32), _UNREAD).max(
            -1, initial=_UNREAD
        )
        logits = SHARPNESS * cosines
        log_odds = logits - np.logaddexp.reduce(logits, -1, keepdims=True)
        numbers = masked_words(comparison.claim)
        self.confidence = dict(zip(numbers, cosines.max(-1, initial=_UNREAD).tolist(), strict=True))
        # For each masked word, the log-probability that each premise word is its evidence.
        self.pointers: dict[int, NDArray[np.float32]] = dict(zip(numbers, log_odds, strict=True))

    def features(self) -> NDArray[np.float32]:
        comparison = self._comparison
        rows = np.zeros((len(comparison.claim.places), ALIGNER_FEATURES), np.float32)
        for number, pointer in self.pointers.items():
            if number in comparison.ours:
                odds = np.exp(pointer)
                same = odds[sorted(comparison.matches[number])].sum()
                rivals = odds[comparison.rivals(number)].sum()
                rows[number] = (
                    1,
                    self.confidence[number],
                    odds.max(initial=0),
                    same,
                    np.log(same + 1e-3) / 7,
                    rivals,
                )
        return rows
