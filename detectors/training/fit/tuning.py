"""Chooses the smoothing, the calibration and the thresholds, on validation data."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

import numpy as np
from msgspec.structs import replace
from sklearn.linear_model import LogisticRegression

from groundwire.detectors.bundle.manifest import Calibration, Decision
from groundwire.detectors.training.data.corpus import CHATS, MADE_TASKS
from groundwire.detectors.training.evaluate.metrics import (
    Prediction,
    answer_share,
    best_f1,
    by_task,
    span_figures,
)
from groundwire.detectors.training.fit.dataset import CachedAnswer
from groundwire.detectors.training.fit.labeller import words_by_task
from groundwire.detectors.verdict.spans import find_spans, smoothed_logits

UNSMOOTHED, STAYS = (0.5,), (0.6, 0.7, 0.8, 0.9, 0.97)
_MADE_WEIGHT = 0.1  # their spans' edges are only a convention
_FULL_WEIGHT_ANSWERS = 50
_LEAST_MERIT = 0.01  # or one hopeless task would make every choice alike
_SPREADS = (1.0, 0.8, 0.6, 0.45, 0.3, 0.2)
_THRESHOLDS = sorted(
    (step / 40 for step in range(4, 39)), key=lambda t: abs(t - 0.5)
)  # ties go to the middle
_MISSES_CITED = 0.3  # at most this share of missed faults may score low enough for a citation


def _sentences(answer: CachedAnswer) -> Iterator[slice]:
    return (slice(*ends) for ends in pairwise(accumulate(answer.sentences, initial=0)))


def _smooth(answer: CachedAnswer, logits: np.ndarray, stay: float) -> np.ndarray:
    return np.concatenate(
        [smoothed_logits(logits[words].tolist(), answer.judged[words], stay) for words in _sentences(answer)]
    )


def _pooled(answers: Sequence[CachedAnswer], scores: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    wrong, pooled = map(np.concatenate, zip(*words_by_task(answers, scores), strict=True))
    return wrong, pooled


def _calibrate(answers: Sequence[CachedAnswer], logits: Sequence[np.ndarray]) -> Calibration:
    wrong, pooled = _pooled(answers, logits)
    fitted = LogisticRegression(C=100).fit(pooled[:, None], wrong)
    return Calibration(float(fitted.coef_[0, 0]), float(fitted.intercept_[0]))


def _decide(answer: CachedAnswer, scores: np.ndarray, decision: Decision) -> Prediction:
    ranges = []
    for words in _sentences(answer) if scores.max() >= decision.threshold else ():
        own = answer.places[words]
        for span in find_spans(
            scores[words].tolist(), answer.judged[words], decision.threshold, decision.spread
        ):
            ranges.append((int(own[span[0], 0]), int(own[span[-1], 1])))
    return Prediction(answer.example, answer.places[answer.judged], scores[answer.judged], ranges)


def decide(
    answers: Sequence[CachedAnswer], logits: Sequence[np.ndarray], decision: Decision
) -> list[Prediction]:
    return [
        _decide(answer, decision.calibration(_smooth(answer, own, decision.stay)), decision)
        for answer, own in zip(answers, logits, strict=True)
    ]


def choose_decision(
    answers: Sequence[CachedAnswer],
    logits: Sequence[np.ndarray],
    most_false_alarms: float,
    stays: Sequence[float] = STAYS,
) -> Decision:
    """The best mean merit over the tasks, among thresholds that keep false alarms under the limit.

    The mean is geometric, so that the hardest task is not traded away.
    """
    smoothed = {
        stay: [_smooth(a, own, stay) for a, own in zip(answers, logits, strict=True)] for stay in stays
    }
    word_f1 = {
        stay: float(np.mean([best_f1(*task) for task in words_by_task(answers, own)]))
        for stay, own in smoothed.items()
    }
    stay = max(stays, key=word_f1.__getitem__)
    base = Decision(stay, _calibrate(answers, smoothed[stay]))
    scores = [base.calibration(own) for own in smoothed[stay]]

    def predicted(decision: Decision) -> list[Prediction]:
        return [_decide(answer, own, decision) for answer, own in zip(answers, scores, strict=True)]

    def merit(decision: Decision) -> float:
        return _merit(predicted(decision), most_false_alarms)

    # The spread moves a span's edges and the threshold decides whether there is one, so each is found alone.
    base = max((replace(base, threshold=threshold, spread=0.45) for threshold in _THRESHOLDS), key=merit)
    base = max((replace(base, spread=spread) for spread in _SPREADS), key=merit)
    missed = [
        own[words].max()
        for answer, own, prediction in zip(answers, scores, predicted(base), strict=True)
        for words in _sentences(answer)
        if answer.example.spans and not prediction.catches() and answer.rows.wrong[words].any()
    ]
    cite_below = min(float(np.quantile(missed or [1.0], _MISSES_CITED)), base.threshold / 2)
    by_sentence = [
        own[words].max()
        for answer, own in zip(answers, scores, strict=True)
        for words in _sentences(answer)
        if answer.example.task not in MADE_TASKS
    ]
    percentiles = np.quantile(by_sentence or [0], np.linspace(1, 0, 101)).round(4)
    return replace(base, cite_below=round(cite_below, 4), sentence_scores=tuple(percentiles.tolist()))


def _merit(predictions: Sequence[Prediction], most_false_alarms: float) -> float:
    """A task's is its span F1; or, for chats and where no span is labelled, how well it sorts answers."""
    merits, weights = [], []
    for task, own in by_task(predictions).items():
        figures = span_figures(own)
        by_answer = task in CHATS or figures["span_f1"] is None
        merits.append(max(figures["balanced_accuracy" if by_answer else "span_f1"] or 0, _LEAST_MERIT))
        weights.append((_MADE_WEIGHT if task in MADE_TASKS else 1) * min(len(own) / _FULL_WEIGHT_ANSWERS, 1))
    alarms = max((answer_share(own, lambda p: p.stopped) or 0 for own in _limited(predictions)), default=0)
    return float(
        np.exp(np.average(np.log(merits), weights=weights)) - 10 * max(alarms - most_false_alarms, 0)
    )


def _limited(predictions: Sequence[Prediction]) -> list[list[Prediction]]:
    """False alarms are limited on chats and on real answers alike. The made ones are hard on purpose."""
    faithful = [p for p in predictions if p.example.faithful and p.example.task not in MADE_TASKS]
    kinds = ([p for p in faithful if (p.example.task in CHATS) == is_chat] for is_chat in (False, True))
    return [own for own in kinds if own]


def choose_alerts(
    answers: Sequence[CachedAnswer],
    logits: Sequence[np.ndarray],
    decision: Decision,
    most_false_alarms: float,
) -> Decision:
    """A word that is likelier wrong than not gets an alert, and so do lesser ones while few are false."""
    calibration = _calibrate(answers, logits)
    early = [
        Prediction(answer.example, answer.places[answer.judged], calibration(own[answer.judged]), [])
        for answer, own in zip(answers, logits, strict=True)
    ]
    levels = [np.quantile([p.score for p in own], 1 - most_false_alarms) for own in _limited(early)]
    threshold = float(np.clip(max(levels, default=1), min(_THRESHOLDS), 0.5))
    return replace(decision, alert_calibration=calibration, alert_threshold=round(threshold, 2))
