"""From logits to calibrated scores, and from scores to spans."""

from collections.abc import Sequence
from itertools import groupby

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from groundwire.detectors.smoothing import Chain


class Calibration(msgspec.Struct, frozen=True):
    """Platt scaling."""

    slope: float = 1.0
    intercept: float = 0.0

    def __call__(self, logits: ArrayLike) -> NDArray[np.float64]:
        return 0.5 + 0.5 * np.tanh((self.slope * np.asarray(logits, np.float64) + self.intercept) / 2)


class Decision(msgspec.Struct, frozen=True):
    """All chosen on validation data."""

    stay: float = 0.5  # the chain's; 0.5 is no smoothing
    calibration: Calibration = Calibration()
    threshold: float = 0.5
    spread: float = 1.0  # a span takes in the neighbours that reach this share of the threshold
    alert_calibration: Calibration = Calibration()
    alert_threshold: float = 0.5

    def scores(self, chain: Chain, logits: Sequence[float], judged: Sequence[bool]) -> NDArray[np.float64]:
        """For one sentence. Punctuation, list numbers and citation marks are not `judged`.

        They are wrong only as far as all of their sentence is, so they take its lowest score.
        """
        scores = self.calibration(chain.smooth(logits))
        return np.where(judged, scores, scores[list(judged)].min() if any(judged) else 0.0)


def find_spans(
    scores: Sequence[float], judged: Sequence[bool], threshold: float, spread: float
) -> list[range]:
    """Runs of words in one sentence. Marks may lie inside a span, and never begin or end one."""
    words = [place for place, is_judged in enumerate(judged) if is_judged]
    runs = (
        list(run) for high, run in groupby(words, lambda place: scores[place] >= spread * threshold) if high
    )
    return [range(run[0], run[-1] + 1) for run in runs if max(scores[place] for place in run) >= threshold]
