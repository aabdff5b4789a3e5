"""Everything that the fusion learns about a word only once its sentence has closed."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from groundwire.detectors.bundle.profiles import Profile
from groundwire.detectors.features.alignment import ALIGNER_FEATURES, Alignment
from groundwire.detectors.features.comparison import Comparison
from groundwire.detectors.features.matching import MATCH_FEATURES, match_features
from groundwire.detectors.sentence.cascade import log_odds, tier_prefix
from groundwire.detectors.sentence.interface import Reply, Role
from groundwire.detectors.sources.index import SourceIndex
from groundwire.detectors.sources.premise import Premise, aligner_premise, claimed_words
from groundwire.detectors.text.claims import Claim

PAPER_NLI_FEATURES = 7
_SENTENCE_NLI_FEATURES = PAPER_NLI_FEATURES + 2
NLI_FEATURES = _SENTENCE_NLI_FEATURES + 11
DOUBT = NLI_FEATURES - 1  # the column with the NLI models' log-odds that a word is wrong
MEAN_CONTRADICTION = 3  # the column with the mean over the answer so far
_UNREAD_DOUBT = -4.0  # markup
SENTENCE_FEATURES = NLI_FEATURES + ALIGNER_FEATURES + MATCH_FEATURES


class SentenceRows(NamedTuple):
    states: NDArray[np.float32]  # the entailment model's; zero where it read nothing
    features: NDArray[np.float32]  # NLI, aligner, matching
    comparison: Comparison
    alignment: Alignment | None
    attention: dict[int, NDArray[np.float32]]  # the verifier's, from a word to each passage that it read


class SentenceFeatures:
    """Reads one answer's sentences in order."""

    def __init__(self, index: SourceIndex, profile: Profile, state_width: int) -> None:
        self._index, self._profile, self._state_width = index, profile, state_width
        self._count = 0
        self._mean_contradiction = self._entailment = 0.0
        self._contradictions: deque[float] = deque([0.0], maxlen=3)

    def read(self, claim: Claim, replies: Mapping[Role, Reply]) -> SentenceRows:
        comparison = Comparison(claim, Premise(self._index, claim.retrieved))
        states = np.zeros((len(claim.places), self._state_width), np.float32)
        features = np.zeros((len(claim.places), SENTENCE_FEATURES), np.float32)
        features[:, -MATCH_FEATURES:] = match_features(self._index, comparison)
        features[:, DOUBT] = _UNREAD_DOUBT
        alignment, attention = None, {}
        if "entailment" in replies:
            words, reply = claimed_words(claim), replies["entailment"]
            tiers = self._profile.tiers
            opinions = [
                reply[name] for n in range(len(tiers)) if (name := f"{tier_prefix(n)}labels") in reply
            ]
            attention = dict(zip(words, reply.get("attention", ()), strict=False))
            labels, states[words] = opinions[-1], reply["states"]
            # A sentence is as well supported as its weakest word. Punctuation is not trained.
            weakest = labels[np.where([n in comparison.ours for n in words], labels[:, 0], 1).argmin()]
            features[:, :_SENTENCE_NLI_FEATURES] = self._entailment_features(weakest)
            shares = [tier.weight for tier in tiers[: len(opinions)]]
            features[words, _SENTENCE_NLI_FEATURES:NLI_FEATURES] = _word_features(opinions, shares)
            if "contradiction" in reply and (rereading := self._profile.rereading):
                doubts = np.where(claim.judged, features[:, DOUBT], -np.inf)
                worst = doubts >= doubts.max() - rereading.reach
                features[worst, DOUBT] += rereading.weight * reply["contradiction"][0] ** 2
        if "aligner" in replies:
            read = aligner_premise(self._index, claim, self._profile.aligner_chars)
            alignment = Alignment(comparison, read, replies["aligner"])
            features[:, NLI_FEATURES:-MATCH_FEATURES] = alignment.features()
        return SentenceRows(states, features, comparison, alignment, attention)

    def _entailment_features(self, log_labels: NDArray[np.float32]) -> list[float]:
        entailment, contradiction, neutral = np.exp(log_labels).tolist()
        change, drop = contradiction - self._contradictions[-1], max(self._entailment - entailment, 0)
        self._count += 1
        self._mean_contradiction += (contradiction - self._mean_contradiction) / self._count
        self._contradictions.append(contradiction)
        self._entailment = entailment
        history = [self._mean_contradiction, change, max(self._contradictions), drop]
        # The probabilities saturate; their logarithms still rank sentences.
        return [entailment, contradiction, neutral, *history, *(log_labels[:2] / 8).tolist()]


def _word_features(opinions: Sequence[NDArray[np.float32]], shares: Sequence[float]) -> NDArray[np.float32]:
    first, last = opinions[0], opinions[-1]
    doubt = np.average([log_odds(labels) for labels in opinions], 0, shares)
    return np.column_stack([np.exp(last), last / 4, first / 4, np.full(len(first), len(opinions) > 1), doubt])
