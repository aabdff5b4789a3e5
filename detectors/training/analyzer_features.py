"""Caches the analyzer's features for whole answers, through the code that serves streams."""

from collections.abc import Sequence

import torch
from torch import Tensor

from groundwire.detectors.analyzer.analyzer import Analyzer, WordStates
from groundwire.detectors.analyzer.feed import Feed
from groundwire.detectors.profiles import Profile
from groundwire.detectors.training.examples import Example, read_claims
from groundwire.detectors.training.store import Store, content_key, to_int8
from groundwire.streaming.scheduler import Demand, plan

_STEP_TOKENS = 1024


def analyzer_key(profile: Profile, example: Example) -> bytes:
    settings = profile.analyzer.name, profile.analyzer.layers, profile.source_tokens, profile.answer_window
    return content_key(settings, profile.lens_vocabulary, example.question, example.sources, example.answer)


def cache_analyzer(analyzer: Analyzer, store: Store, examples: Sequence[Example]) -> None:
    """Reads the answers side by side, so that those of one group share their sources."""
    rows: dict[Feed, list[WordStates]] = {}
    for example in examples:
        index, claims = read_claims(example, analyzer.profile)
        feed = Feed(analyzer, index, example.question)
        for claim in claims:
            for word in claim.sentence.words:
                feed.add_word(word)
            feed.close_sentence(claim.sentence, claim.retrieved)
        rows[feed] = []
    while grants := plan({feed: Demand(*feed.track.demand()) for feed in rows}, _STEP_TOKENS, _STEP_TOKENS):
        counts, words = analyzer.read([(feed.track, tokens) for feed, tokens in grants])
        if words:
            for (feed, _), *parts in zip(grants, *(part.split(counts) for part in words), strict=True):
                rows[feed].append(WordStates(*parts))
    for example, (feed, found) in zip(examples, rows.items(), strict=True):
        feed.track.close()
        store[analyzer_key(analyzer.profile, example)] = _pack(found)


def _pack(found: list[WordStates]) -> dict[str, Tensor]:
    states, signals, surprisal = map(torch.cat, zip(*found, strict=True))
    return {"states": to_int8(states), "signals": signals.half(), "surprisal": surprisal.half()}
