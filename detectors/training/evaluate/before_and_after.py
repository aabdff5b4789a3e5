"""Sets an adapted bundle beside the one that it came from."""

from collections.abc import Sequence

from groundwire.detectors.bundle.bundle import Bundle
from groundwire.detectors.training.data.examples import Example
from groundwire.detectors.training.evaluate.evaluation import stream_examples
from groundwire.detectors.training.evaluate.metrics import Figures, answer_auc, span_figures
from groundwire.detectors.training.evaluate.replay import Replay
from groundwire.detectors.training.fit.feature_cache import FeatureCache
from groundwire.streaming.engine.engine import Engine

_DECISIVE = {"balanced_accuracy": "balanced accuracy", "answer_auc": "answer AUC", "span_f1": "span F1"}


def held_out_figures(bundle: Bundle, cache: FeatureCache, examples: Sequence[Example]) -> Figures:
    cache.fill(examples)
    replay = Replay(bundle, cache)
    predictions = stream_examples(Engine(replay.detector), examples, None, replay.cue)
    return span_figures(predictions) | {"answer_auc": answer_auc(predictions)}


def conclusion(before: Figures, after: Figures) -> str:
    if after["answer_auc"] is None:
        return "The held-out groups need both faithful and wrong answers to compare the two bundles."
    changes = {words: (after[name] or 0) - (before[name] or 0) for name, words in _DECISIVE.items()}
    if worse := [words for words, change in changes.items() if change < 0]:
        advice = "Keep the old one" if max(changes.values()) <= 0 else "Prefer it only for what it gains"
        return f"The new bundle is worse in {' and '.join(worse)}. {advice}, or try `groundwire calibrate`."
    return f"The new bundle is {'better' if any(changes.values()) else 'no better'} on the held-out groups."
