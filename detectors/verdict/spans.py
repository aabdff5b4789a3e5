"""From logits to calibrated scores, and from scores to spans."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from groundwire.detectors.verdict.smoothing import smooth

_SURELY_RIGHT = -100.0


def smoothed_logits(logits: Sequence[float], judged: Sequence[bool], stay: float) -> NDArray[np.float64]:
    """For one sentence. Punctuation, list numbers and citation marks are not `judged`.

    They are wrong only as far as all of their sentence is, so they take its lowest logit.
    """
    words = smooth([logit for logit, is_judged in zip(logits, judged, strict=True) if is_judged], stay)
    smoothed = np.full(len(logits), min(words, default=_SURELY_RIGHT))
    smoothed[np.flatnonzero(judged)] = words
    return smoothed


def find_spans(
    scores: Sequence[float], judged: Sequence[bool], threshold: float, spread: float
) -> list[range]:
    """Runs of words in one sentence. Marks may lie inside a span, and never begin or end one."""
    words = [place for place, is_judged in enumerate(judged) if is_judged]
    runs = (
        list(run) for high, run in groupby(words, lambda place: scores[place] >= spread * threshold) if high
    )
    return [range(run[0], run[-1] + 1) for run in runs if max(scores[place] for place in run) >= threshold]
