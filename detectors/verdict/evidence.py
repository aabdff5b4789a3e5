"""Points a flagged span, or a supported claim, at the source words that bear on it."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from groundwire.detectors.bundle.manifest import Pointing
from groundwire.detectors.features.sentence import SentenceRows
from groundwire.detectors.sources.index import SourceIndex
from groundwire.detectors.sources.premise import makes_no_claim
from groundwire.streaming.events import Citation, Evidence
from groundwire.streaming.findings import SourceText

_REACH = 6  # words of context on each side of the word pointed at
_MOST_CITED = 3


class EvidenceFinder:
    def __init__(
        self, index: SourceIndex, sources: Sequence[SourceText], rows: SentenceRows, weights: Pointing
    ) -> None:
        self._index, self._sources, self._weights = index, sources, weights
        self._comparison, self._alignment = rows.comparison, rows.alignment

    def for_span(self, span: range, scores: Sequence[float], contradicted: bool) -> list[Evidence]:
        comparison = self._comparison
        words = [number for number in span if number in comparison.ours]
        content = comparison.content
        related = sum(
            bool(comparison.matches[number]) for number in content
        ) >= self._weights.related_share * len(content)
        if not words or not comparison.theirs or not (contradicted or related):
            return []

        def blame(number: int) -> float:
            token = comparison.ours[number]
            specific = bool(token.value) or (token.text[0].isupper() and number > 0)
            return scores[number] + token.is_content + 0.1 * specific + 0.3 * (not comparison.matches[number])

        place = self._point(max(words, key=blame))
        reach = max(_REACH, len(words))
        return [self._quote(comparison.passage_of[place], place - reach, place + reach, [place])]

    def citations(self) -> list[Citation]:
        """For a sentence with no flagged span: the passages where its words were found, best first."""
        comparison, claim = self._comparison, self._comparison.claim
        if makes_no_claim(claim):
            return []
        content = comparison.content
        found = defaultdict(list)
        for number in content:
            if matches := sorted(comparison.matches[number]):
                place = matches[int(self._plausibility(number, matches).argmax())]
                found[comparison.passage_of[place]].append(place)
        enough = max(self._weights.related_share * len(content), 1)
        if sum(map(len, found.values())) < enough:
            return []
        ranked = sorted(found.items(), key=lambda item: -len(item[1]))[:_MOST_CITED]
        evidence = [
            self._quote(passage, min(places) - 2, max(places) + 2, places)
            for rank, (passage, places) in enumerate(ranked)
            if rank == 0 or len(places) > 1
        ]
        words = claim.sentence.words
        return [Citation(words[min(comparison.ours)].start, words[max(comparison.ours)].end, evidence)]

    def _plausibility(self, number: int, places: Sequence[int]) -> np.ndarray:
        comparison = self._comparison
        best = comparison.claim.retrieved[0]
        scores = np.array(
            [
                self._weights.fit * comparison.fit(number, p)
                + self._weights.best_passage * (comparison.passage_of[p] == best)
                for p in places
            ]
        )
        if self._alignment and number in self._alignment.pointers:
            scores += self._alignment.pointers[number][list(places)].clip(self._weights.floor)
        return scores

    def _point(self, number: int) -> int:
        """The premise word that stands where the claim's word does."""
        comparison = self._comparison
        scores = self._plausibility(number, range(len(comparison.theirs)))
        rivals = comparison.rivals(number)
        scores[rivals] += self._weights.rival
        # The word just before a value usually names it: "the fare is".
        names = [n for n in comparison.content if n < number and not comparison.ours[n].value][-1:]
        named = {comparison.passage_of[place] for name in names for place in comparison.matches[name]}
        scores[[rival for rival in rivals if comparison.passage_of[rival] in named]] += self._weights.named
        scores[[rival for rival in rivals if rival not in comparison.claimed]] += self._weights.unclaimed
        return int(scores.argmax())

    def _quote(self, number: int, first: int, last: int, places: Sequence[int]) -> Evidence:
        """Premise words `first` to `last`, within one passage. Of JSON, the fields that hold `places`."""
        comparison, passage = self._comparison, self._index.passages[number]
        origin = comparison.premise.starts[comparison.premise.passages.index(number)]
        origin += len(passage.labelled) - len(passage.text)
        if passage.parts[0].verbatim:
            inside = [place for place, owner in enumerate(comparison.passage_of) if owner == number]
            part = passage.parts[0]
            at = comparison.theirs[max(first, inside[0])].place[0] - origin
            until = comparison.theirs[min(last, inside[-1])].place[1] - origin
            start, end = (
                (part.start + max(at, 0), part.start + until) if until > 0 else (part.start, part.end)
            )
        else:
            offsets = [comparison.theirs[place].place[0] - origin for place in places]
            parts = [p for p in passage.parts if any(p.at <= at < p.until for at in offsets)] or passage.parts
            start, end = parts[0].start, parts[-1].end
        source = self._sources[passage.source]
        return Evidence(source.id, start, end, source.text[start:end])
