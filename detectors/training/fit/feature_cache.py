"""Caches every detector's output for labelled answers, through the code that serves streams."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from groundwire.detectors.analyzer.analyzer import Analyzer, WordStates
from groundwire.detectors.analyzer.feed import Feed
from groundwire.detectors.analyzer.track import Track
from groundwire.detectors.bundle.bundle import Part
from groundwire.detectors.bundle.profiles import Profile
from groundwire.detectors.nn.processor import Processor
from groundwire.detectors.sentence.interface import Query, Reply, Role, SentenceDetector
from groundwire.detectors.sentence.loading import build_sentence_detector
from groundwire.detectors.sentence.queries import queries
from groundwire.detectors.sources.index import SourceIndex
from groundwire.detectors.text.claims import Claim
from groundwire.detectors.training.data.examples import Example, by_group, read_claims
from groundwire.detectors.training.fit.store import Store, content_key, fingerprint, from_int8, to_int8
from groundwire.detectors.training.progress import track
from groundwire.streaming.engine.admission import Admission
from groundwire.streaming.engine.scheduler import plan

# Much of the cache is keyed by raw text. Raise this when words, passages or prompts are made differently.
READING_VERSION = 2
# Enough answers to fill the device. The cache admits as many of them at a time as it can hold.
_ANSWERS_TOGETHER = {"cpu": 6, "cuda": 96}
_SENTENCES_TOGETHER = 256


class CachedSentences:
    """A sentence detector that loads its model only when the cache lacks a reply."""

    def __init__(
        self, folder: Path, profile: Profile, role: Role, weights: dict[str, Tensor], processor: Processor
    ):
        self._store = Store(folder, role)
        models = (profile.tiers, profile.rereading) if role == "entailment" else getattr(profile, role)
        self._identity = content_key(models, fingerprint(weights))
        self.batch_size = _SENTENCES_TOGETHER
        self._recipe = profile, role, weights, processor

    @cached_property
    def _detector(self) -> SentenceDetector:
        return build_sentence_detector(*self._recipe)

    def fill(self, queries: Sequence[Query]) -> list[bytes]:
        keys = [content_key(self._identity, query) for query in queries]
        if missing := {
            key: query for key, query in zip(keys, queries, strict=True) if key not in self._store
        }:
            for key, reply in zip(missing, self._detector.score(list(missing.values())), strict=True):
                self._store[key] = _shrink({name: torch.from_numpy(array) for name, array in reply.items()})
        return keys

    def score(self, queries: Sequence[Query]) -> list[Reply]:
        stored = (_restore(self._store[key]) for key in self.fill(queries))
        return [{name: tensor.numpy() for name, tensor in reply.items()} for reply in stored]


class FeatureCache:
    def __init__(
        self, folder: Path, profile: Profile, parts: dict[Part, dict[str, Tensor]], processor: Processor
    ):
        """`parts` are the trained ones that the features depend on: all but the fusion."""
        self.profile, self.parts, self.processor, self.device = profile, parts, processor, processor.device
        self.lens = lens = parts["lens"]["lens"]
        self.sentences = {
            role: CachedSentences(folder, profile, role, {} if role == "observer" else parts[role], processor)
            for role in profile.roles
        }
        self._store = Store(folder, "analyzer")
        budgets = profile.source_tokens, profile.answer_window, profile.premise_chars, profile.lens_vocabulary
        self._identity = content_key(READING_VERSION, profile.analyzer, budgets, fingerprint({"": lens}))

    @cached_property
    def _analyzer(self) -> Analyzer:
        return Analyzer(self.profile, self.lens, self.processor)

    def fill(self, examples: Sequence[Example]) -> None:
        """Safe to stop at any point. Answers of one group are read together, to share their sources."""
        ordered = [example for group in by_group(examples) for example in group]
        size = _ANSWERS_TOGETHER[self.device.type]
        for first in track(range(0, len(ordered), size), "Caching features"):
            batch = ordered[first : first + size]
            if missing := [example for example in batch if self._key(example) not in self._store]:
                self._analyze(missing)
            read = [read_claims(example, self.profile) for example in batch]
            asked = [queries(index, c, self.profile) for index, claims in read for c in claims]
            for role, detector in self.sentences.items():
                detector.fill([by_role[role] for by_role in asked if role in by_role])

    def word_states(self, example: Example) -> WordStates:
        return WordStates(**_restore(self._store[self._key(example)]))

    def _key(self, example: Example) -> bytes:
        return content_key(self._identity, example.conversation, example.answer)

    def _analyze(self, examples: Sequence[Example]) -> None:
        analyzer, waiting = self._analyzer, dict[Track, Example]()
        admission = Admission[Track](analyzer.capacity)
        for example in examples:
            index, claims = read_claims(example, self.profile)
            feed = feed_whole(analyzer, index, example.conversation.question, claims)
            waiting[feed.track] = example
            if not admission.enqueue(feed.track, feed.most_slots):
                raise ValueError(f"the analyzer's cache is too small for the answer {example.id}")
        while admitted := admission.admit():
            for own, states in zip(admitted, read_whole(analyzer, admitted), strict=True):
                self._store[self._key(waiting[own])] = _shrink(states._asdict())
                own.close()
                admission.release(own)


def read_whole(analyzer: Analyzer, tracks: Sequence[Track]) -> list[WordStates]:
    """Reads all the words that each track has been given."""
    rows: dict[Track, list[WordStates]] = {own: [] for own in tracks}
    while True:
        for own in tracks:
            own.prepare()
        grants = plan({own: own.demand for own in tracks}, analyzer.step_tokens, analyzer.step_tokens // 4)
        if not grants:
            return [WordStates(*map(torch.cat, zip(*found, strict=True))) for found in rows.values()]
        counts, words = analyzer.read(grants)
        if words:
            for (own, _), *parts in zip(grants, *(part.split(counts) for part in words), strict=True):
                rows[own].append(WordStates(*parts))


def feed_whole(analyzer: Analyzer, index: SourceIndex, question: str, claims: Sequence[Claim]) -> Feed:
    feed = Feed(analyzer, index, question)
    for claim in claims:
        for word in claim.sentence.words:
            feed.add_word(word)
        feed.close_sentence(claim.sentence, claim.retrieved)
    return feed


def _shrink(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {
        name: to_int8(tensor) if name == "states" else tensor.half() if tensor.is_floating_point() else tensor
        for name, tensor in tensors.items()
    }


def _restore(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {
        name: from_int8(tensor)
        if name == "states"
        else tensor.float()
        if tensor.is_floating_point()
        else tensor
        for name, tensor in tensors.items()
    }
