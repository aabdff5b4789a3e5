"""What a judge would be shown: the share of faults reached against the share of sentences sent."""

from collections.abc import Sequence

import numpy as np

from groundwire.detectors.training.evaluate.metrics import Figures, Prediction, meets

_PERCENTS_SENT = (5, 10, 20, 30, 50)


def faults_reached(predictions: Sequence[Prediction], shares_sent: Sequence[float]) -> list[float] | None:
    """The most doubtful sentences go first. A wrong answer is reached when a wrong sentence of it is sent."""
    faults = [p for p in predictions if not p.example.faithful]
    scores = np.sort([verdict.score for p in predictions for verdict in p.verdicts])
    if not faults or not len(scores):
        return None
    doubts = np.array([_doubt_of_fault(p) for p in faults])
    sent_with_it = np.where(doubts < 0, np.inf, 1 - np.searchsorted(scores, doubts) / len(scores))
    weights = [p.example.weight for p in faults]
    return [float(np.average(sent_with_it <= share + 1e-9, weights=weights)) for share in shares_sent]


def _doubt_of_fault(prediction: Prediction) -> float:
    example = prediction.example
    return max(
        (
            verdict.score
            for verdict in prediction.verdicts
            if example.wrong_somewhere
            or any(meets(mark, verdict.start, verdict.end) for mark in example.spans)
        ),
        default=-1.0,
    )


def reach_figures(predictions: Sequence[Prediction]) -> Figures:
    reached = faults_reached(predictions, [percent / 100 for percent in _PERCENTS_SENT])
    return {
        f"reached_with_{percent}%_sent": reached[number] if reached else None
        for number, percent in enumerate(_PERCENTS_SENT)
    }


def judge_figures(predictions: Sequence[Prediction]) -> Figures:
    decided = [verdict.decided_by == "judge" for p in predictions for verdict in p.verdicts]
    return {"sentences_decided_by_judge": float(np.mean(decided)) if decided else None}
