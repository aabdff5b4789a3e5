"""The detector with its models' outputs read from the feature cache, for evaluation."""

from collections.abc import Sequence

from groundwire.detectors.analyzer.analyzer import Analyzer, WordStates
from groundwire.detectors.analyzer.track import Batch, Track
from groundwire.detectors.bundle.bundle import Bundle
from groundwire.detectors.detector import BundleDetector
from groundwire.detectors.sentence.interface import LocalDispatcher
from groundwire.detectors.training.data.examples import Example
from groundwire.detectors.training.fit.feature_cache import FeatureCache


class _ReplayedAnalyzer(Analyzer):
    unread: WordStates

    def read(self, grants: Sequence[tuple[Track, int]]) -> tuple[list[int], WordStates | None]:
        counts = [track.take(tokens, Batch()) for track, tokens in grants]
        words = sum(counts)
        if not words:
            return counts, None
        read = WordStates(*(part[:words].to(self.device) for part in self.unread))
        self.unread = WordStates(*(part[words:] for part in self.unread))
        return counts, read


class Replay:
    """`detector` judges one stream at a time: the example last cued."""

    def __init__(self, bundle: Bundle, cache: FeatureCache) -> None:
        self._cache = cache
        self._analyzer = _ReplayedAnalyzer(cache.profile, cache.lens, cache.processor)
        dispatchers = {role: LocalDispatcher(detector) for role, detector in cache.sentences.items()}
        self.detector = BundleDetector(bundle, self._analyzer, dispatchers)

    def cue(self, example: Example) -> None:
        self._analyzer.unread = self._cache.word_states(example)
