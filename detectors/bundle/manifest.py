"""What a bundle says of itself."""

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from groundwire.detectors.bundle.profiles import Profile

FORMAT = 2


class Widths(msgspec.Struct, frozen=True):
    """Of the base models' outputs."""

    states: int
    signals: int
    entailment: int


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
    cite_below: float = 0.1  # only a sentence whose score is under this gets a citation
    wrong_mark: float = 0.95  # the score of a citation mark that names the wrong source
    trust: float = 0.7  # in the fusion's corrections, which are surer on the answers they were learnt from
    # The score that 0, 1, ... 100 percent of the validation sentences reach.
    sentence_scores: tuple[float, ...] = ()

    def doubt(self, share: float) -> float:
        """The score from which about this share of sentences is sent to a judge."""
        if not self.sentence_scores:
            raise ValueError("this bundle is too old for a judge: give it to `groundwire train --reuse`")
        shares = np.linspace(0, 1, len(self.sentence_scores))
        return float(np.interp(share, shares, self.sentence_scores)) if share < 1 else 0.0


class Pointing(msgspec.Struct, frozen=True):
    """How evidence is chosen."""

    passage: tuple[float, float, float, float] = (1.0, 2.0, 0.75, 2.0)  # of `EvidenceFinder.signs`
    margin: float = 1.2  # further passages are shown if they come this close to the first
    cited_share: float = 0.5  # of a claim's words, which the premise must hold for a citation
    related_share: float = 0.4  # the same, for an unsupported span to get evidence
    # The rest is added to the aligner's log-probability of each premise word.
    floor: float = -4.0  # the least that the aligner's own term can be
    fit: float = 12.0  # times how well its neighbours match the claim's
    best_passage: float = 1.5
    rival: float = 4.0  # for another value or name of the same kind
    named: float = 4.0  # for a rival in a passage with the word before the claim's value
    unclaimed: float = 1.5  # for a rival that the claim does not also state


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    name: str  # the `model` of its verdicts
    profile: Profile
    widths: Widths
    decision: Decision
    pointing: Pointing = Pointing()
    validation: dict[str, dict[str, float | None]] = {}
