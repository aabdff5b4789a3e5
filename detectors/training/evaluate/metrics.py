"""How well predictions match labels."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from statistics import median

import numpy as np
from sklearn.metrics import average_precision_score, precision_recall_curve, roc_auc_score

from groundwire.detectors.text.ranges import Range
from groundwire.detectors.training.data.examples import Change, Example, Mark
from groundwire.streaming.events import Evidence, Span, Verdict

Figures = dict[str, float | None]


@dataclass
class Prediction:
    example: Example
    places: np.ndarray  # [W, 2], of the words that were judged
    scores: np.ndarray
    ranges: list[Range]
    spans: list[Span] = field(default_factory=list)  # the same ranges, where labels and evidence are known
    alerts: list[int] = field(default_factory=list)  # where each starts
    cited: list[Range] = field(default_factory=list)
    unverified: bool = False
    verdicts: list[Verdict] = field(default_factory=list)  # of the sentences that have words

    @property
    def score(self) -> float:
        """The answer is flagged at any threshold up to this."""
        return max((verdict.score for verdict in self.verdicts), default=float(self.scores.max(initial=0)))

    def wrong_words(self) -> np.ndarray:
        wrong = np.zeros(len(self.places), bool)
        for mark in self.example.spans:
            wrong |= (self.places[:, 0] < mark.end) & (self.places[:, 1] > mark.start)
        return wrong

    def catches(self) -> bool:
        """Where the wrong words are not known, any span counts."""
        if self.example.wrong_somewhere:
            return bool(self.ranges)
        return any(meets(mark, *found) for mark in self.example.spans for found in self.ranges)

    @property
    def stopped(self) -> bool:
        return bool(self.ranges) or self.unverified


def meets(mark: Mark, start: int, end: int) -> bool:
    return start < mark.end and mark.start < end


def _shows(found: Evidence, change: Change) -> bool:
    """Whether one holds the other: a label may quote part of a sentence, or several fields."""
    nested = (found.start - change.start) * (found.end - change.end) <= 0
    return found.source == str(change.source) and nested


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def _share(flags: Sequence[bool]) -> float | None:
    return _ratio(sum(flags), len(flags))


def answer_share(predictions: Sequence[Prediction], holds: Callable[[Prediction], bool]) -> float | None:
    """Each answer counts for as many as it stands for."""
    return _ratio(_weight(filter(holds, predictions)), _weight(predictions))


def _weight(predictions: Iterable[Prediction]) -> float:
    return sum(prediction.example.weight for prediction in predictions)


def best_f1(wrong: np.ndarray, scores: np.ndarray) -> float:
    if not wrong.any():
        return 0.0
    precision, recall, _ = precision_recall_curve(wrong, scores)
    return float((2 * precision * recall / (precision + recall + 1e-9)).max())


def span_figures(predictions: Sequence[Prediction]) -> Figures:
    """Span figures count characters, as RAGTruth's do."""
    characters = np.zeros(3)
    for prediction in (p for p in predictions if not p.example.wrong_somewhere):
        ours = set[int]().union(*(range(*place) for place in prediction.ranges))
        theirs = set[int]().union(*(range(mark.start, mark.end) for mark in prediction.example.spans))
        characters += prediction.example.weight * np.array([len(ours & theirs), len(ours), len(theirs)])
    both, found, labelled = characters.tolist()
    wrong = [p for p in predictions if not p.example.faithful]
    passed = answer_share([p for p in predictions if p.example.faithful], lambda p: not p.stopped)
    sides = [share for share in (passed, answer_share(wrong, lambda p: p.stopped)) if share is not None]
    found *= bool(labelled)  # with no span labelled, there is nothing to be precise about
    flagged = _weight(p for p in predictions if p.ranges)
    return {
        "span_precision": _ratio(both, found),
        "span_recall": _ratio(both, labelled),
        "span_f1": _ratio(2 * both, found + labelled),
        "answer_f1": _ratio(2 * _weight(p for p in wrong if p.ranges), flagged + _weight(wrong)),
        "caught": answer_share(wrong, Prediction.catches),
        "false_alarms": None if passed is None else 1 - passed,
        "balanced_accuracy": _ratio(sum(sides), len(sides)),
    }


def answer_auc(predictions: Sequence[Prediction]) -> float | None:
    """How well scores sort wrong answers from faithful ones, at any threshold."""
    wrong = [not p.example.faithful for p in predictions]
    if len(set(wrong)) < 2:
        return None
    weights = [p.example.weight for p in predictions]
    return float(roc_auc_score(wrong, [p.score for p in predictions], sample_weight=weights))


def word_scores(predictions: Sequence[Prediction]) -> tuple[np.ndarray, np.ndarray]:
    known = [p for p in predictions if not p.example.wrong_somewhere]
    wrong = np.concatenate([np.empty(0, bool), *(p.wrong_words() for p in known)])
    return wrong, np.concatenate([np.empty(0), *(p.scores for p in known)])


def token_figures(predictions: Sequence[Prediction]) -> Figures:
    wrong, scores = word_scores(predictions)
    if wrong.all() or not wrong.any():
        return {"token_auc": None, "token_ap": None}
    return {
        "token_auc": float(roc_auc_score(wrong, scores)),
        "token_ap": float(average_precision_score(wrong, scores)),
    }


def stream_figures(predictions: Sequence[Prediction]) -> Figures:
    """What only the whole engine gives: alerts, labels and evidence."""
    delays, marks, labels, evidence = [], 0, [], []
    for prediction in predictions:
        example, starts = prediction.example, prediction.places[:, 0]
        for mark in example.spans:
            marks += 1
            if inside := [alert for alert in prediction.alerts if mark.start <= alert < mark.end]:
                delays.append(int(((starts >= mark.start) & (starts < inside[0])).sum()))
            hits = [span for span in prediction.spans if meets(mark, span.start, span.end)]
            labels += [(span.label == "contradicted") == mark.contradicts for span in hits[:1]]
        if example.changes and prediction.catches():
            hits = [s for s in prediction.spans if any(meets(mark, s.start, s.end) for mark in example.spans)]
            evidence.append(
                any(
                    _shows(found, change)
                    for span in hits
                    for found in span.evidence
                    for change in example.changes
                )
            )
    return {
        "alerted": _ratio(len(delays), marks),
        "words_to_alert": median(delays) if delays else None,
        "false_alerts": _share([bool(p.alerts) for p in predictions if p.example.faithful]),
        "label_accuracy": _share(labels),
        "evidence_accuracy": _share(evidence),
        "missed_but_cited": _share(
            [
                any(meets(mark, *cited) for mark in p.example.spans for cited in p.cited)
                for p in predictions
                if p.example.spans and not p.catches()
            ]
        ),
        "faithful_cited": _share([bool(p.cited) for p in predictions if p.example.faithful]),
        "unverified": _share([p.unverified for p in predictions]),
    }


def by_task(predictions: Sequence[Prediction]) -> dict[str, list[Prediction]]:
    tasks: dict[str, list[Prediction]] = {}
    for prediction in predictions:
        tasks.setdefault(prediction.example.task, []).append(prediction)
    return dict(sorted(tasks.items()))
