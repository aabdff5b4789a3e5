"""A bundle's detectors as one, for many streams at once: words first, then the sentences that they close."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor

from groundwire.detectors.analyzer.analyzer import Analyzer
from groundwire.detectors.answer import OpenAnswer
from groundwire.detectors.bundle.bundle import Bundle
from groundwire.detectors.features.surprisal import SURPRISAL_FEATURES
from groundwire.detectors.features.text import TEXT_FEATURES
from groundwire.detectors.nn.processor import Processor, choose_processor
from groundwire.detectors.sentence.dispatch import Dispatch, OpenSentence
from groundwire.detectors.sentence.interface import Dispatcher, Role
from groundwire.detectors.sentence.loading import local_dispatchers
from groundwire.detectors.text.language import is_foreign
from groundwire.detectors.text.values import find_values
from groundwire.detectors.verdict.head import Fusion
from groundwire.streaming.conversation import Conversation
from groundwire.streaming.engine.admission import Admission
from groundwire.streaming.engine.interface import Answer, Grants
from groundwire.streaming.events import Reason
from groundwire.streaming.findings import Closed, Findings, Judgement

_WORD_FEATURES = TEXT_FEATURES + SURPRISAL_FEATURES
_INDEX_CHARS_IN_A_STEP = 16_000


class BundleDetector:
    def __init__(self, bundle: Bundle, analyzer: Analyzer, dispatchers: Mapping[Role, Dispatcher]) -> None:
        self.name = bundle.manifest.name
        self.analyzer, self.step_tokens = analyzer, analyzer.step_tokens
        self._fusion = Fusion.of(bundle).to(analyzer.device)
        self._manifest, self._dispatchers = bundle.manifest, dispatchers
        self.reset()

    def reset(self) -> None:
        self.analyzer.clear()
        self._answers: list[OpenAnswer] = []
        self._indexing: deque[OpenAnswer] = deque()
        self._admission = Admission[OpenAnswer](self.analyzer.capacity)
        self._dispatch = Dispatch(self._dispatchers)

    @property
    def cache_use(self) -> float:
        return self._admission.use

    @property
    def has_work(self) -> bool:
        return (
            bool(self._indexing)
            or self._dispatch.reads_ahead
            or any(answer.closed or answer.has_work for answer in self._answers)
        )

    def open(self, stream: str, conversation: Conversation, threshold: float | None) -> Answer:
        answer = OpenAnswer(stream, conversation, threshold, self.analyzer, self._manifest)
        self._answers.append(answer)
        self._indexing.append(answer)
        return answer

    def wait(self, seconds: float) -> None:
        if not self._indexing:
            self._dispatch.wait(seconds)

    @torch.inference_mode()
    def prepare(self) -> None:
        for answer in self._answers:
            if answer.closed:
                self._admission.release(answer)
        self._answers = [answer for answer in self._answers if not answer.closed]
        self._index_sources()
        for answer in self._admission.admit():
            answer.admitted = True
            self._dispatch.add(answer.read_ahead())
        for answer in self._answers:
            if answer.admitted:
                self._dispatch.add(answer.take_in())

    @torch.inference_mode()
    def run(self, grants: Grants) -> Findings:
        self._dispatch.send()  # first, so that remote detectors work while the analyzer does
        findings = self._read_words(cast(Sequence[tuple[OpenAnswer, int]], grants))
        self._dispatch.collect()
        findings += self._judge_sentences()
        for answer in self._answers:
            if answer.exhausted:
                findings.append((answer.stream, Closed(answer.closing_reason())))
                answer.close()
        return findings

    def _index_sources(self) -> None:
        """Takes turns, so that a short source does not wait for the whole of a long one."""
        room = _INDEX_CHARS_IN_A_STEP
        while self._indexing and room > 0:
            answer = self._indexing.popleft()
            if answer.closed:
                continue
            share = min(answer.source_chars, _INDEX_CHARS_IN_A_STEP // 2)
            room -= share
            if not answer.index_sources(2 * share):
                self._indexing.append(answer)
            elif not answer.refusal and not self._admission.enqueue(answer, answer.most_slots):
                answer.refuse(Reason.SOURCES_TOO_LARGE)

    def _read_words(self, grants: Sequence[tuple[OpenAnswer, int]]) -> Findings:
        counts, read = self.analyzer.read([(answer.track, tokens) for answer, tokens in grants])
        if read is None:
            return []
        taken = {
            answer: answer.take_read_words(n) for (answer, _), n in zip(grants, counts, strict=True) if n
        }
        text = self._tensor([row for _, rows in taken.values() for row in rows])
        condensed, early = self._fusion.read_words(read.states, read.signals, text)
        rows, logits = torch.cat([condensed, text, read.surprisal], -1), early.cpu().numpy()
        findings: Findings = []
        first = 0
        for answer, (words, _) in taken.items():
            part = slice(first, first := first + len(words))
            findings += [(answer.stream, found) for found in answer.suspect(words, rows[part], logits[part])]
        return findings

    def _judge_sentences(self) -> Findings:
        ready = {answer: answer.take_ready() for answer in self._answers}
        scored = {
            answer: ([sentence for sentence in sentences if sentence.claim], rows)
            for answer, (sentences, rows) in ready.items()
            if rows is not None
        }
        findings = self._fuse(scored) if scored else []
        for answer, (sentences, _) in ready.items():
            findings += [
                (answer.stream, Judgement(s.sentence, 0.0, [], [], [])) for s in sentences if not s.claim
            ]
        return findings

    def _fuse(self, ready: dict[OpenAnswer, tuple[list[OpenSentence], Tensor]]) -> Findings:
        sentences = [(answer, sentence) for answer, (own, _) in ready.items() for sentence in own]
        described = [answer.describe(sentence) for answer, sentence in sentences]
        words = torch.cat([rows for _, rows in ready.values()])
        if self._manifest.profile.observer:
            observed = [sentence.replies["observer"]["surprisal"] for _, sentence in sentences]
            words[:, -SURPRISAL_FEATURES:] = self._tensor(np.concatenate(observed))
        features = self._tensor(np.concatenate([rows.features for rows in described]))
        logits, carried = self._fusion.read_sentences(
            words[:, :-_WORD_FEATURES],
            self._tensor(np.concatenate([rows.states for rows in described])),
            torch.cat([words[:, -_WORD_FEATURES:], features], -1),
            [[len(sentence.sentence.words) for sentence in own] for own, _ in ready.values()],
            torch.stack([answer.carried for answer in ready]),
        )
        for answer, state in zip(ready, carried, strict=True):
            answer.carried = state
        by_sentence = np.split(
            logits.cpu().numpy(), np.cumsum([len(rows.features) for rows in described[:-1]])
        )
        return [
            (answer.stream, answer.judge(rows, own))
            for (answer, _), rows, own in zip(sentences, described, by_sentence, strict=True)
        ]

    def _tensor(self, rows: object) -> Tensor:
        return torch.from_numpy(np.asarray(rows, np.float32)).to(self.analyzer.device)


def load_tables() -> None:
    """The language and unit tables take a second to load, which the first stream to need them would pay."""
    is_foreign("Guests get free breakfast on weekdays.")
    find_values("5 km")


def load_detector(
    bundle: Bundle,
    processor: Processor | None = None,
    dispatchers: Mapping[Role, Dispatcher] | None = None,
    cache_bytes: int | None = None,
) -> BundleDetector:
    """Without `dispatchers` the sentence detectors run in this process."""
    processor = processor or choose_processor()
    if dispatchers is None:
        dispatchers = local_dispatchers(bundle, processor)
    analyzer = Analyzer(bundle.manifest.profile, bundle.tensors("lens")["lens"], processor, cache_bytes)
    return BundleDetector(bundle, analyzer, dispatchers)
