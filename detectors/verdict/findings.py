"""Turns one answer's logits into its suspicions and judgements."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from groundwire.detectors.bundle.manifest import Manifest
from groundwire.detectors.features.sentence import SentenceRows
from groundwire.detectors.sentence.judge.opinion import Opinion, found_evidence
from groundwire.detectors.sources.index import SourceIndex
from groundwire.detectors.verdict.citation_marks import CitationMarks
from groundwire.detectors.verdict.evidence import EvidenceFinder
from groundwire.detectors.verdict.spans import find_spans, smoothed_logits
from groundwire.streaming.events import Citation, Evidence, Label, Span
from groundwire.streaming.findings import Judgement, Suspicion
from groundwire.streaming.segmenter import Sentence, Word


class VerdictWriter:
    def __init__(self, manifest: Manifest, threshold: float | None, index: SourceIndex) -> None:
        decision = self._decision = manifest.decision
        self._pointing, self._index, self._marks = manifest.pointing, index, CitationMarks(index)
        self._threshold = threshold or decision.threshold
        self._alert_threshold = decision.alert_threshold * self._threshold / decision.threshold
        self._alerting = False
        self._wrong_marks: dict[int, list[int]] = {}  # by the start of a sentence that has any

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
        claim, decision = rows.comparison.claim, self._decision
        sentence, judged = claim.sentence, claim.judged
        scores = decision.calibration(smoothed_logits(logits[:, 0].tolist(), judged, decision.stay)).tolist()
        finder = EvidenceFinder(self._index, rows, self._pointing)
        spans, runs = [], find_spans(scores, judged, self._threshold, decision.spread)
        for words in runs:
            contradicted = bool(logits[words, 1] @ scores[words.start : words.stop] > 0)
            evidence = finder.for_span(words, scores, contradicted)
            label: Label = "contradicted" if contradicted and evidence else "unsupported"
            spans.append(_span(sentence, words, scores, label, evidence))
        if wrong_marks := list(self._marks.wrong(claim)):
            self._wrong_marks[sentence.start] = wrong_marks
        for number in wrong_marks:
            scores[number] = max(scores[number], decision.wrong_mark)
            if scores[number] >= self._threshold and not any(number in words for words in runs):
                spans.append(
                    _span(sentence, range(number, number + 1), scores, "unsupported", finder.support())
                )
        spans.sort(key=lambda found: found.start)
        citations = finder.citations() if not spans and max(scores) < decision.cite_below else []
        return Judgement(sentence, max(scores), spans, citations, scores, self._threshold)

    def overrule(self, local: Judgement, opinion: Opinion) -> Judgement:
        """Scores move to the judge's side of the threshold. It has no say on citation marks."""
        sentence, threshold = local.sentence, self._threshold
        evidence = found_evidence(opinion.quotes, self._index.sources)
        marks = self._wrong_marks.get(sentence.start, [])
        scores = [own if n in marks else min(own, threshold / 2) for n, own in enumerate(local.word_scores)]
        quoted = [
            any(
                start < word.end - sentence.start and word.start - sentence.start < end
                for start, end in opinion.wrong
            )
            for word in sentence.words
        ]
        for number in np.flatnonzero(quoted).tolist():
            scores[number] = max(local.word_scores[number], (1 + threshold) / 2)
        shown = evidence or [found for span in local.spans[:1] for found in span.evidence]
        label = opinion.label if opinion.label and shown else "unsupported"
        runs = find_spans(scores, [True] * len(scores), threshold, 1)
        spans = [_span(sentence, words, scores, label, shown) for words in runs]
        cited = Citation(sentence.words[0].start, sentence.words[-1].end, evidence)
        citations = [] if spans else [cited] if evidence else local.citations
        return Judgement(sentence, max(scores), spans, citations, scores, threshold, "judge")


def _span(
    sentence: Sentence, words: range, scores: Sequence[float], label: Label, evidence: list[Evidence]
) -> Span:
    start, end = sentence.words[words[0]].start, sentence.words[words[-1]].end
    text = sentence.text[start - sentence.start : end - sentence.start]
    return Span(start, end, text, label, max(scores[words.start : words.stop]), evidence)
