"""The threshold for a false-alarm budget, from answers labelled faithful or not."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from scipy.stats import beta

from groundwire.detectors.training.evaluate.metrics import Prediction

_TAIL = 0.025  # on each side of an interval
_STEPS = 10_000  # a threshold has four decimals


class TooFewLabels(ValueError):
    pass


class Share(Struct, frozen=True):
    """With its 95% interval."""

    share: float
    low: float
    high: float


class Scored(NamedTuple):
    scores: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, predictions: Sequence[Prediction]) -> "Scored":
        return cls(
            np.array([p.score for p in predictions]), np.array([p.example.weight for p in predictions])
        )

    def flagged(self, threshold: float) -> Share:
        """The interval is Clopper and Pearson's, on Korn and Graubard's count for a weighted sample."""
        hits, weights = self.scores >= threshold, self.weights / self.weights.sum()
        share, count = float(np.average(hits, weights=weights)), 1 / (weights**2).sum()
        if 0 < hits.sum() < len(hits):
            count = share * (1 - share) / ((weights * (hits - share)) ** 2).sum()
        found, rest = share * count, (1 - share) * count
        low = beta.ppf(_TAIL, found, rest + 1) if hits.any() else 0
        high = 1 if hits.all() else beta.ppf(1 - _TAIL, found + 1, rest)
        return Share(*(round(float(value), 4) for value in (share, low, high)))


class Calibrated(Struct, frozen=True, kw_only=True):
    threshold: float
    budget: float
    false_alarms: Share
    caught: Share | None
    faithful: int
    wrong: int
    warning: str | None


def require_labels(faithful: int, budget: float) -> None:
    """A new answer outscores all of n others once in n + 1 times."""
    if faithful < (least := math.ceil(1 / budget - 1 - 1e-9)):
        raise TooFewLabels(
            f"too few labels: a budget of {budget * 100:g}% needs at least {least:,} faithful answers, "
            f"and there are {faithful:,}. Label about {_ample(budget):,}, or allow more false alarms."
        )


def calibrate(faithful: Scored, wrong: Scored, budget: float) -> Calibrated:
    """The lowest threshold at which a new faithful answer is flagged with no more than that chance.

    It is a conformal quantile: the answer just under the threshold is counted as if it were flagged too.
    """
    require_labels(len(faithful.scores), budget)
    order = np.argsort(-faithful.scores)
    scores, weights = faithful.scores[order], faithful.weights[order]
    allowed = int(np.append(weights.cumsum() <= budget * (weights.sum() + weights) + 1e-9, False).argmin())
    threshold = min(math.floor(scores[max(allowed - 1, 0)] * _STEPS + 1 + 1e-6) / _STEPS, 1)
    alarms, warning = faithful.flagged(threshold), None
    if alarms.share > budget:
        warning = "No threshold keeps to this budget: too many faithful answers have the highest score."
    elif not allowed or alarms.high > 2.5 * budget:
        warning = (
            f"Too few labels to rely on: false alarms may be as high as {alarms.high:.1%}. "
            f"Label more faithful answers; an even sample needs about {_ample(budget):,}."
        )
    return Calibrated(
        threshold=threshold,
        budget=budget,
        false_alarms=alarms,
        caught=wrong.flagged(threshold) if len(wrong.scores) else None,
        faithful=len(faithful.scores),
        wrong=len(wrong.scores),
        warning=warning,
    )


def _ample(budget: float) -> int:
    """With ten false alarms expected, the interval ends under twice the budget."""
    return math.ceil(10 / budget)
