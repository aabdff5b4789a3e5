"""Each model on a processor, against the same model in fp32 on the CPU."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from groundwire.detectors.analyzer.analyzer import Analyzer
from groundwire.detectors.bundle.bundle import Bundle
from groundwire.detectors.detector import load_detector
from groundwire.detectors.nn.processor import Processor
from groundwire.detectors.sentence.loading import load_sentence_detector
from groundwire.detectors.sentence.queries import queries
from groundwire.detectors.training.data.examples import Example, read_claims
from groundwire.detectors.training.evaluate.evaluation import stream_examples
from groundwire.detectors.training.fit.feature_cache import feed_whole, read_whole
from groundwire.streaming.conversation import source_texts
from groundwire.streaming.engine.engine import Engine
from groundwire.streaming.files.records import Record

# Rounding stays well under these, and a wrong mask or position goes well over.
_MOST_ERROR, _MOST_SCORE_GAP = 0.25, 0.03
_CACHE_BYTES = 2 << 30


class Agreement(NamedTuple):
    output: str
    error: float  # the difference's root mean square over the CPU's; for scores, the mean difference
    limit: float

    @property
    def holds(self) -> bool:
        return self.error <= self.limit  # which NaN fails


def compare(bundle: Bundle, processor: Processor, records: Sequence[Record]) -> Iterator[Agreement]:
    examples = [_example(record) for record in records]
    for (name, ours), (_, exact) in zip(
        _outputs(bundle, processor, examples), _outputs(bundle, Processor(), examples), strict=True
    ):
        if name == "word scores":
            yield Agreement(name, float(np.abs(ours - exact).mean()), _MOST_SCORE_GAP)
        else:
            yield Agreement(name, float(np.linalg.norm(ours - exact) / np.linalg.norm(exact)), _MOST_ERROR)


def _example(record: Record) -> Example:
    sources = tuple(text for _, text, *_ in source_texts(record.sources))
    return Example(
        id="", task="", group="", question=record.question or "", sources=sources, answer=record.answer
    )


def _outputs(
    bundle: Bundle, processor: Processor, examples: Sequence[Example]
) -> Iterator[tuple[str, np.ndarray]]:
    yield from _analyzer_outputs(bundle, processor, examples)
    profile = bundle.manifest.profile
    read = (read_claims(example, profile) for example in examples)
    asked = [queries(index, claim, profile) for index, claims in read for claim in claims]
    for role in profile.roles:
        detector = load_sentence_detector(bundle, role, processor)
        replies = detector.score([own[role] for own in asked if role in own])
        # Not a later tier's labels: rounding could change which sentences it is given.
        for part in sorted(
            name for name in replies[0] if name not in ("places", "contradiction") and "." not in name
        ):
            yield f"{role} {part}", np.concatenate([reply[part].ravel() for reply in replies])
    engine = Engine(load_detector(bundle, processor, cache_bytes=_CACHE_BYTES))
    predictions = stream_examples(engine, examples, None, lambda _: None)
    yield "word scores", np.concatenate([prediction.scores for prediction in predictions])


def _analyzer_outputs(
    bundle: Bundle, processor: Processor, examples: Sequence[Example]
) -> list[tuple[str, np.ndarray]]:
    profile = bundle.manifest.profile
    analyzer = Analyzer(profile, bundle.tensors("lens")["lens"], processor, _CACHE_BYTES)
    tracks = []
    for example in examples:
        index, claims = read_claims(example, profile)
        tracks.append(feed_whole(analyzer, index, example.conversation.question, claims).track)
    words = read_whole(analyzer, tracks)
    parts = zip(words[0]._fields, zip(*words, strict=True), strict=True)
    return [(f"analyzer {name}", torch.cat(rows).cpu().numpy()) for name, rows in parts]
