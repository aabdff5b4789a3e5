"""Points a flagged span, or a supported claim, at the sentences, rows or fields that bear on it."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np
import regex
from numpy.typing import NDArray

from groundwire.detectors.bundle.manifest import Pointing
from groundwire.detectors.features.sentence import SentenceRows
from groundwire.detectors.sources.index import SourceIndex, search_terms
from groundwire.detectors.sources.provenance import Mark
from groundwire.streaming.events import Citation, Evidence

_MOST_CITED = _MOST_SHOWN = 3
_OUTCOME = regex.compile(r"(?i)\b(?:status|state|error|message|reason|detail|success)\b")
_KEY_CHARS = 60
_LEADING_MARKUP = regex.compile(r"(?:[-*•>]|#{1,6}) +|<t[dh]\b[^<>]*>")
_EMPHASIZED = regex.compile(r"(\*\*|__)([^*_]+)\1")
_UNSEEN = 1e-3  # the share of attention that a passage gets at least


class EvidenceFinder:
    def __init__(self, index: SourceIndex, rows: SentenceRows, weights: Pointing) -> None:
        self._index, self._weights, self._attention = index, weights, rows.attention
        self._comparison, self._alignment = rows.comparison, rows.alignment
        self._claim = claim = rows.comparison.claim
        known = dict.fromkeys([*claim.retrieved, *claim.read])
        self._candidates = [number for number in known if index.passages[number].parts]

    def for_span(self, span: range, scores: Sequence[float], contradicted: bool) -> list[Evidence]:
        comparison = self._comparison
        words = [number for number in span if number in comparison.ours]
        if (
            not words
            or not self._candidates
            or not (contradicted or self._matched() >= self._weights.related_share)
        ):
            return []

        def blame(number: int) -> float:
            token = comparison.ours[number]
            specific = bool(token.value) or (token.text[0].isupper() and number > 0)
            return scores[number] + token.is_content + 0.1 * specific + 0.3 * (not comparison.matches[number])

        merits = self.signs(words, max(words, key=blame)) @ self._weights.passage
        ranked = np.argsort(-merits, kind="stable")[:_MOST_SHOWN]
        return [
            self._quote(self._candidates[n])
            for n in ranked
            if merits[n] >= merits.max() - self._weights.margin
        ]

    def signs(self, words: Sequence[int], worst: int) -> NDArray[np.float64]:
        """For each candidate: the verifier's attention, the share of the sentence's terms that it holds,
        whether the aligner points into it, and whether it tells how an action that the sentence names went.
        """
        claim, index = self._claim, self._index
        coverage = np.array(
            [sum(map(index.rarity, sorted(claim.terms & index.terms[number]))) for number in self._candidates]
        )
        pointed = self._comparison.passage_of[self._point(worst)] if self._comparison.theirs else None
        return np.column_stack(
            [
                self._attended(words),
                coverage / (1 + coverage.max()),
                [number == pointed for number in self._candidates],
                [not self._comparison.ours[worst].value and self._tells_outcome(n) for n in self._candidates],
            ]
        )

    def citations(self) -> list[Citation]:
        """A citation says that the sentence is right, so its words and values must have been found."""
        comparison, claim = self._comparison, self._claim
        if self._matched() < self._weights.cited_share or Mark.VALUE_NOT_FOUND in claim.provenance.marks:
            return []
        words, evidence = claim.sentence.words, self.support()
        start, end = words[min(comparison.ours)].start, words[max(comparison.ours)].end
        return [Citation(start, end, evidence)] if evidence else []

    def support(self) -> list[Evidence]:
        """The passages where the sentence's words were found, best first."""
        comparison, counts = self._comparison, dict.fromkeys(self._candidates, 0)
        for number in comparison.content:
            if matches := sorted(comparison.matches[number]):
                passage = comparison.passage_of[matches[int(self._plausibility(number, matches).argmax())]]
                counts[passage] = counts.get(passage, 0) + 1
        ranked = sorted(self._candidates, key=lambda passage: -counts[passage])[:_MOST_CITED]
        return [self._quote(passage) for rank, passage in enumerate(ranked) if counts[passage] > (rank > 0)]

    def _tells_outcome(self, number: int) -> bool:
        passages, source = self._index.passages, self._index.passages[number].source
        if not _OUTCOME.search(passages[number].labelled.rpartition(": ")[0][:_KEY_CHARS]):
            return False
        first = bisect_left(passages, source, key=lambda passage: passage.source)
        name = search_terms(passages[first].text)  # of the tool
        return passages[first].text.startswith("tool: ") and not name.isdisjoint(
            self._claim.terms | self._claim.asked
        )

    def _matched(self) -> float:
        content = self._comparison.content
        return sum(bool(self._comparison.matches[number]) for number in content) / max(len(content), 1)

    def _attended(self, words: Sequence[int]) -> NDArray[np.float64]:
        rows = [self._attention[number] for number in words if number in self._attention]
        shares = dict(zip(self._claim.read, np.mean(rows, 0).tolist(), strict=True)) if rows else {}
        total = sum(shares.values()) or 1
        lengths = [len(self._index.passages[number].labelled) for number in self._candidates]
        # For each character, or a long passage would always win.
        attended: NDArray[np.float64] = np.log([shares.get(n, 0) / total + _UNSEEN for n in self._candidates])
        return attended - np.log(lengths) if rows else attended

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

    def _quote(self, number: int) -> Evidence:
        passage = self._index.passages[number]
        source, start, end = (
            self._index.sources[passage.source],
            passage.parts[0].start,
            passage.parts[-1].end,
        )
        if bullet := _LEADING_MARKUP.match(source.text, start, end):
            start = bullet.end()
        if emphasized := _EMPHASIZED.fullmatch(source.text, start, end):
            start, end = emphasized.span(2)
        return Evidence(source.id, start, end, source.text[start:end])
