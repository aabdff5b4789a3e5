"""The fused detector: analyzer, entailment, observer and aligner, for many streams at once."""

from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor

from groundwire.detectors.admission import Admission
from groundwire.detectors.analyzer.analyzer import Analyzer
from groundwire.detectors.bundle import Bundle
from groundwire.detectors.features.text import TEXT_FEATURES
from groundwire.detectors.inquiries import Inquiries
from groundwire.detectors.reading import OpenSentence, StreamReading
from groundwire.detectors.sentence_detector import Dispatcher, Role
from groundwire.detectors.surprisal import SURPRISAL_FEATURES
from groundwire.streaming.scoring import Closed, Finding, Judgement, Reading, SourceText

Findings = list[tuple[str, Finding]]
_WORD_FEATURES = TEXT_FEATURES + SURPRISAL_FEATURES


class FusedDetector:
    def __init__(self, bundle: Bundle, analyzer: Analyzer, dispatchers: Mapping[Role, Dispatcher]) -> None:
        manifest, device = bundle.manifest, analyzer.device
        self.name = manifest.name
        self.analyzer, self.step_tokens = analyzer, analyzer.step_tokens
        self._fusion = bundle.fusion().to(device)
        self._device = device
        self._manifest, self._dispatchers = manifest, dispatchers
        self.reset()

    def reset(self) -> None:
        self.analyzer.clear()
        self._admission = Admission(self.analyzer, self._manifest)
        # On a CPU a larger batch is no cheaper, and only delays its first sentence. All those in flight
        # must also fit in `detector_seconds` on one core, where a refereed sentence takes a second.
        self._inquiries = Inquiries(self._dispatchers, 2 if self._device.type == "cpu" else 256)
        self._readings: list[StreamReading] = []

    @property
    def cache_use(self) -> float:
        return self._admission.cache_use

    @property
    def has_work(self) -> bool:
        working = (r.has_work and (r.admitted or r.exhausted) for r in self._readings if not r.closed)
        return self._admission.has_work or any(working)

    def open(
        self, stream: str, question: str, sources: Sequence[SourceText], threshold: float | None
    ) -> Reading:
        reading = StreamReading(stream, question, sources, threshold, self._device)
        self._readings.append(reading)
        self._admission.enqueue(reading)
        return reading

    def wait(self, seconds: float) -> None:
        if not self._admission.has_work:
            self._inquiries.wait(seconds)

    @torch.inference_mode()
    def run(self, grants: Sequence[tuple[Reading, int]]) -> Findings:
        self._readings = [reading for reading in self._readings if not reading.closed]
        for reading in self._readings:
            self._inquiries.add(reading.unasked)
            reading.unasked.clear()
        # First, so that remote detectors work while the analyzer does.
        self._inquiries.send()
        findings = self._read_words(cast(Sequence[tuple[StreamReading, int]], grants))
        self._inquiries.collect()
        findings += self._judge_sentences()
        for reading in self._readings:
            if reading.exhausted:
                findings.append((reading.stream, Closed(reading.closing_reason())))
                reading.close()
        self._admission.advance()
        return findings

    def _read_words(self, grants: Sequence[tuple[StreamReading, int]]) -> Findings:
        counts, read = self.analyzer.read(
            [(reading.readers.feed.track, tokens) for reading, tokens in grants]
        )
        if read is None:
            return []
        words = {
            r: [r.unread_words.popleft() for _ in range(n)]
            for (r, _), n in zip(grants, counts, strict=True)
            if n
        }
        text = self._tensor(
            [reading.readers.text.read(word) for reading, own in words.items() for word in own]
        )
        condensed, early = self._fusion.read_words(read.states, read.signals, text)
        rows, logits = torch.cat([condensed, text, read.surprisal], -1), early.cpu().numpy()
        findings: Findings = []
        first = 0
        for reading, own in words.items():
            part = slice(first, first := first + len(own))
            reading.store(rows[part])
            findings += [
                (reading.stream, found) for found in reading.readers.judge.suspect(own, logits[part])
            ]
        return findings

    def _judge_sentences(self) -> Findings:
        ready = {reading: reading.take_ready() for reading in self._readings if reading.sentences}
        scored = {
            reading: (sentences, rows) for reading, (sentences, rows) in ready.items() if rows is not None
        }
        findings = self._fuse(scored) if scored else []
        for reading, (sentences, _) in ready.items():
            findings += [
                (reading.stream, Judgement(s.sentence, 0.0, [], [], [])) for s in sentences if not s.claim
            ]
        return findings

    def _fuse(self, ready: dict[StreamReading, tuple[list[OpenSentence], Tensor]]) -> Findings:
        sentences = [
            (reading, sentence, reading.readers.sentences.read(sentence.claim, sentence.replies))
            for reading, (own, _) in ready.items()
            for sentence in own
            if sentence.claim
        ]
        words = torch.cat([rows for _, rows in ready.values()])
        if "observer" in sentences[0][1].replies:
            observed = np.concatenate(
                [sentence.replies["observer"]["surprisal"] for _, sentence, _ in sentences]
            )
            words[:, -SURPRISAL_FEATURES:] = self._tensor(observed)
        features = self._tensor(np.concatenate([rows.features for _, _, rows in sentences]))
        logits, carried = self._fusion.read_sentences(
            words[:, :-_WORD_FEATURES],
            self._tensor(np.concatenate([rows.states for _, _, rows in sentences])),
            torch.cat([words[:, -_WORD_FEATURES:], features], -1),
            [
                [len(sentence.sentence.words) for sentence in own if sentence.claim]
                for own, _ in ready.values()
            ],
            torch.stack([reading.carried for reading in ready]),
        )
        for reading, state in zip(ready, carried, strict=True):
            reading.carried = state
        ends = np.cumsum([len(sentence.sentence.words) for _, sentence, _ in sentences])
        return [
            (reading.stream, reading.readers.judge.judge(rows, own))
            for (reading, _, rows), own in zip(
                sentences, np.split(logits.cpu().numpy(), ends[:-1]), strict=True
            )
        ]

    def _tensor(self, rows: object) -> Tensor:
        return torch.from_numpy(np.asarray(rows, np.float32)).to(self._device)
