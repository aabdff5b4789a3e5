"""Turns one answer's logits into its suspicions and judgements."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from groundwire.detectors.bundle.manifest import Manifest
from groundwire.detectors.features.sentence import SentenceRows
from groundwire.detectors.sources.index import SourceIndex
from groundwire.detectors.text.claims import Claim
from groundwire.detectors.verdict.evidence import EvidenceFinder
from groundwire.detectors.verdict.smoothing import Chain
from groundwire.detectors.verdict.spans import find_spans, word_scores
from groundwire.streaming.events import Label, Span
from groundwire.streaming.findings import Judgement, SourceText, Suspicion
from groundwire.streaming.segmenter import Word


def judged_words(claim: Claim) -> list[bool]:
    return [place is not None and any(map(str.isalnum, claim.text[slice(*place)])) for place in claim.places]


class VerdictWriter:
    def __init__(
        self, manifest: Manifest, threshold: float | None, index: SourceIndex, sources: Sequence[SourceText]
    ) -> None:
        decision = self._decision = manifest.decision
        self._pointing, self._index, self._sources = manifest.pointing, index, sources
        self._threshold = threshold or decision.threshold
        self._alert_threshold = decision.alert_threshold * self._threshold / decision.threshold
        self._chain = Chain(decision.stay)
        self._alerting = False

    def suspect(self, words: Sequence[Word], logits: NDArray[np.float32]) -> list[Suspicion]:
        """The first word of each run that looks wrong."""
        found = []
        for word, score in zip(words, self._decision.alert_calibration(logits).tolist(), strict=True):
            if word.is_symbol:
                self._alerting &= word.text[0] not in ".!?"
            elif score < self._alert_threshold:
                self._alerting &= score >= self._alert_threshold / 2
            elif not self._alerting:
                self._alerting = True
                found.append(Suspicion(word, score))
        return found

    def judge(self, rows: SentenceRows, logits: NDArray[np.float32]) -> Judgement:
        claim = rows.comparison.claim
        sentence, judged = claim.sentence, judged_words(claim)
        scores = word_scores(self._decision.calibration, self._chain, logits[:, 0].tolist(), judged).tolist()
        finder = EvidenceFinder(self._index, self._sources, rows, self._pointing)
        spans = []
        for words in find_spans(scores, judged, self._threshold, self._decision.spread):
            own = scores[words.start : words.stop]
            contradicted = bool(logits[words, 1] @ own > 0)
            evidence = finder.for_span(words, scores, contradicted)
            label: Label = "contradicted" if contradicted and evidence else "unsupported"
            start, end = sentence.words[words[0]].start, sentence.words[words[-1]].end
            text = sentence.text[start - sentence.start : end - sentence.start]
            spans.append(Span(start, end, text, label, max(own), evidence))
        citations = [] if spans else finder.citations()
        return Judgement(sentence, max(scores), spans, citations, scores, self._threshold)
