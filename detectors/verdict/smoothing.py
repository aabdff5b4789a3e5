"""Label-persistence smoothing: a two-state chain over a sentence's words, in log-odds."""

import math
from collections.abc import Sequence
from itertools import accumulate

_SURE = 30.0


def smooth(emissions: Sequence[float], stay: float) -> list[float]:
    """Each word's marginal, where that is above its own log-odds.

    So wrong neighbours draw a word into their span, but right ones never erase a lone wrong word.
    """

    def passed_on(message: float, emission: float) -> float:
        odds = math.exp(max(min(message + emission, _SURE), -_SURE))
        return math.log((stay * odds + 1 - stay) / ((1 - stay) * odds + stay))

    earlier = accumulate(emissions[:-1], passed_on, initial=0.0)
    later = reversed(list(accumulate(emissions[:0:-1], passed_on, initial=0.0)))
    return [
        own + max(before + after, 0) for own, before, after in zip(emissions, earlier, later, strict=False)
    ]
