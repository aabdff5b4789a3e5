"""Larger NLI models' opinions, on only the sentences that the smaller ones leave in doubt."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from groundwire.detectors.bundle.profiles import Gates
from groundwire.detectors.sentence.interface import Query, Reply, SentenceDetector

# All the NLI models keep their adapters in one file, where these prefixes tell them apart.
REVIEWER, REFEREE = "reviewer.", "referee."


def log_odds(labels: NDArray[np.float32]) -> NDArray[np.float32]:
    """Against entailment, from each word's three log-probabilities."""
    odds: NDArray[np.float32] = np.logaddexp(labels[:, 1], labels[:, 2]) - labels[:, 0]
    return odds


def _doubt(query: Query, labels: NDArray[np.float32]) -> float:
    """That of the worst word. Punctuation is not trained, so its labels say nothing."""
    is_word = [any(map(str.isalnum, query.text[start:end])) for start, end in query.words]
    return float(log_odds(labels).max(where=is_word, initial=-np.inf))


class Cascade:
    """Adds to a reply the reviewer's labels as `review`, and the referee's as `ruling`, if they were asked.

    Only an answer's opening goes to the referee. That bounds its cost, and covers a short answer whole.
    """

    def __init__(
        self,
        first: SentenceDetector,
        reviewer: SentenceDetector,
        referee: SentenceDetector | None,
        gates: Gates,
    ) -> None:
        self._first, self._reviewer, self._referee = first, reviewer, referee
        self._gates, self.batch_size = gates, first.batch_size

    def score(self, queries: Sequence[Query]) -> list[Reply]:
        replies = self._first.score(queries)
        doubtful = [
            (query, reply)
            for query, reply in zip(queries, replies, strict=True)
            if _doubt(query, reply["labels"])
            > (self._gates.opening_doubt if query.opening else self._gates.doubt)
        ]
        _ask(self._reviewer, doubtful, "review")
        if self._referee:
            least, most = self._gates.close_call
            close = [(q, r) for q, r in doubtful if q.opening and least < _doubt(q, r["review"]) < most]
            _ask(self._referee, close, "ruling")
        return replies


def _ask(model: SentenceDetector, cases: Sequence[tuple[Query, Reply]], name: str) -> None:
    for (_, reply), opinion in zip(cases, model.score([query for query, _ in cases]), strict=True):
        reply[name] = opinion["labels"]
