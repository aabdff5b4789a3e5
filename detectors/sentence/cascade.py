"""The verifier's tiers. A later one reads only the sentences that the one before leaves in doubt."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from groundwire.detectors.bundle.profiles import Tier
from groundwire.detectors.sentence.interface import Query, Reply, SentenceDetector


def tier_prefix(number: int) -> str:
    """Of a tier's tensors in the bundle, and of its labels in a reply."""
    return f"tier{number}." if number else ""


def log_odds(labels: NDArray[np.float32]) -> NDArray[np.float32]:
    """Against entailment, from each word's three log-probabilities."""
    odds: NDArray[np.float32] = np.logaddexp(labels[:, 1], labels[:, 2]) - labels[:, 0]
    return odds


def worst_doubt(query: Query, labels: NDArray[np.float32]) -> float:
    """That of the worst word. Punctuation is not trained, so its labels say nothing."""
    is_word = [any(map(str.isalnum, query.text[start:end])) for start, end in query.words]
    return float(log_odds(labels).max(where=is_word, initial=-np.inf))


class Cascade:
    def __init__(self, tiers: Sequence[Tier], models: Sequence[SentenceDetector]) -> None:
        self._tiers, self._models, self.batch_size = tiers, models, models[0].batch_size

    def score(self, queries: Sequence[Query]) -> list[Reply]:
        replies = self._models[0].score(queries)
        doubtful = [(query, reply) for query, reply in zip(queries, replies, strict=True) if query.words]
        for number in range(1, len(self._tiers)):
            least, most = self._tiers[number].doubt
            before = f"{tier_prefix(number - 1)}labels"
            doubtful = [
                (query, reply)
                for query, reply in doubtful
                if least < worst_doubt(query, reply[before]) < most
            ]
            opinions = self._models[number].score([query for query, _ in doubtful])
            for (_, reply), opinion in zip(doubtful, opinions, strict=True):
                reply[f"{tier_prefix(number)}labels"] = opinion["labels"]
        return replies
