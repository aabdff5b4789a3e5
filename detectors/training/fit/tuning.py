"""Chooses the smoothing, the calibration and the thresholds, on validation data."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

import numpy as np
from msgspec.structs import replace
from sklearn.linear_model import LogisticRegression

from groundwire.detectors.bundle.manifest import Calibration, Decision
from groundwire.detectors.training.data.corpus import MADE_TASKS
from groundwire.detectors.training.evaluate.metrics import Prediction, best_f1, by_task, span_figures
from groundwire.detectors.training.fit.dataset import CachedAnswer
from groundwire.detectors.training.fit.labeller import words_by_task
from groundwire.detectors.verdict.smoothing import Chain
from groundwire.detectors.verdict.spans import find_spans

STAYS = (0.5, 0.55, 0.6, 0.7, 0.8, 0.9, 0.97, 0.993)
_MADE_WEIGHT = 0.1  # there are five of them, and their spans' edges are only a convention
_LEAST_F1 = 0.01  # or one hopeless task would make every choice alike
_CLEAR_GAIN = 0.01
_SPREADS = (1.0, 0.8, 0.6, 0.45, 0.3)
_THRESHOLDS = sorted(
    (step / 20 for step in range(2, 19)), key=lambda t: abs(t - 0.5)
)  # ties go to the middle


def _sentences(answer: CachedAnswer) -> Iterator[slice]:
    return (slice(*ends) for ends in pairwise(accumulate(answer.sentences, initial=0)))


def _smooth(answer: CachedAnswer, logits: np.ndarray, stay: float) -> np.ndarray:
    chain = Chain(stay)
    return np.concatenate([chain.smooth(logits[words].tolist()) for words in _sentences(answer)])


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
    """The best mean span F1 over the tasks, among thresholds that keep false alarms under the limit.

    The mean is geometric, so that the hardest task is not traded away.
    The limit is on real answers: the made ones are hard on purpose.
    """
    smoothed = {
        stay: [_smooth(a, own, stay) for a, own in zip(answers, logits, strict=True)] for stay in stays
    }
    word_f1 = {
        stay: float(np.mean([best_f1(*task) for task in words_by_task(answers, own)]))
        for stay, own in smoothed.items()
    }
    # Smoothing blurs one-word faults, which F1 hardly sees, so more of it must win clearly.
    stay = min(stay for stay in stays if word_f1[stay] >= max(word_f1.values()) - _CLEAR_GAIN)
    base = Decision(stay, _calibrate(answers, smoothed[stay]))
    scores = [base.calibration(own) for own in smoothed[stay]]

    def merit(decision: Decision) -> float:
        predictions = [_decide(answer, own, decision) for answer, own in zip(answers, scores, strict=True)]
        tasks = by_task(predictions)
        f1 = [max(span_figures(own)["span_f1"] or 0, _LEAST_F1) for own in tasks.values()]
        weights = [_MADE_WEIGHT if task in MADE_TASKS else 1 for task in tasks]
        mean_f1 = np.exp(np.average(np.log(f1), weights=weights))
        faithful = (p for p in predictions if not p.example.spans and p.example.task not in MADE_TASKS)
        alarms = np.mean([bool(prediction.ranges) for prediction in faithful] or [False])
        return float(mean_f1 - 10 * max(alarms - most_false_alarms, 0))

    # The spread moves a span's edges and the threshold decides whether there is one, so each is found alone.
    base = max((replace(base, threshold=threshold, spread=0.45) for threshold in _THRESHOLDS), key=merit)
    return max((replace(base, spread=spread) for spread in _SPREADS), key=merit)


def choose_alerts(
    answers: Sequence[CachedAnswer], logits: Sequence[np.ndarray], decision: Decision
) -> Decision:
    """Calibrated like the verdicts' scores, so an alert needs a word to be more likely wrong than not."""
    return replace(decision, alert_calibration=_calibrate(answers, logits))
