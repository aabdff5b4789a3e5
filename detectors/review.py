"""A larger NLI model's second opinion, on only the sentences that the first one doubts."""

import math
from collections.abc import Sequence

from groundwire.detectors.sentence_detector import Query, Reply, SentenceDetector

REVIEWER = "reviewer."  # begins the names of its adapters, which are kept with the first model's
# Below this lie a third of real sentences, and 96% of the wrong ones in the everyday training cases.
_DOUBT = math.log(0.6)


def in_doubt(query: Query, reply: Reply) -> bool:
    """Punctuation is not trained, so its labels say nothing."""
    return any(
        entailed < _DOUBT and any(map(str.isalnum, query.text[start:end]))
        for (start, end), entailed in zip(query.words, reply["labels"][:, 0], strict=True)
    )


class Reviewed:
    """Adds `review` to a doubtful reply: the reviewer's `labels`."""

    def __init__(self, first: SentenceDetector, reviewer: SentenceDetector) -> None:
        self._first, self._reviewer = first, reviewer

    def score(self, queries: Sequence[Query]) -> list[Reply]:
        replies = self._first.score(queries)
        doubtful = [number for number, query in enumerate(queries) if in_doubt(query, replies[number])]
        for number, review in zip(
            doubtful, self._reviewer.score([queries[n] for n in doubtful]), strict=True
        ):
            replies[number]["review"] = review["labels"]
        return replies
