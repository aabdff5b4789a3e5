"""Label-persistence smoothing: a two-state chain over words, in log-odds."""

import math
from collections.abc import Sequence

_SURE = 30.0


class Chain:
    """Carries its forward message through the answer, and looks back over one sentence at a time."""

    def __init__(self, stay: float) -> None:
        self._stay = stay
        self._message = 0.0

    def _step(self, log_odds: float) -> float:
        odds = math.exp(max(min(log_odds, _SURE), -_SURE))
        return math.log((self._stay * odds + 1 - self._stay) / ((1 - self._stay) * odds + self._stay))

    def smooth(self, emissions: Sequence[float]) -> list[float]:
        """Each word's marginal, given all the words through this sentence's last."""
        marginals = []
        for emission in emissions:
            marginals.append(self._message + emission)
            self._message = self._step(marginals[-1])
        later = 0.0
        for place in reversed(range(len(emissions))):
            marginals[place] += later
            later = self._step(later + emissions[place])
        return marginals
