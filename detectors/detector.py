"""A bundle's detectors as one, for many streams at once: words first, then the sentences that they close."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from groundwire.detectors.analyzer.analyzer import Analyzer
from groundwire.detectors.answer import OpenAnswer
from groundwire.detectors.bundle.bundle import Bundle
from groundwire.detectors.features.sentence import SentenceRows
from groundwire.detectors.features.surprisal import SURPRISAL_FEATURES
from groundwire.detectors.features.text import TEXT_FEATURES
from groundwire.detectors.nn.processor import Processor, choose_processor
from groundwire.detectors.sentence.dispatch import Dispatch, OpenSentence
from groundwire.detectors.sentence.interface import Dispatcher, Role
from groundwire.detectors.sentence.judge.referrals import Judge
from groundwire.detectors.sentence.loading import local_dispatchers
from groundwire.detectors.text.language import is_foreign
from groundwire.detectors.text.values import find_values
from groundwire.detectors.verdict.head import Fusion
from groundwire.streaming.conversation import Conversation
from groundwire.streaming.engine.admission import Admission
from groundwire.streaming.engine.interface import Answer, Grants
from groundwire.streaming.events import Reason
from groundwire.streaming.faults import log_fault
from groundwire.streaming.findings import Closed, Findings, Judgement

_WORD_FEATURES = TEXT_FEATURES + SURPRISAL_FEATURES
_INDEX_CHARS_IN_A_STEP, _LEAST_INDEX_CHARS = 16_000, 20


class _Described(NamedTuple):
    """An answer's sentences that are ready for the fusion."""

    answer: OpenAnswer
    claims: list[tuple[OpenSentence, SentenceRows]]
    words: Tensor


class BundleDetector:
    def __init__(self, bundle: Bundle, analyzer: Analyzer, dispatchers: Mapping[Role, Dispatcher]) -> None:
        self.name = bundle.manifest.name
        self.analyzer = analyzer
        self._fusion = Fusion.of(bundle).to(analyzer.device)
        self._manifest, self._dispatchers = bundle.manifest, dispatchers
        self._judge: Judge | None = None
        self.reset()

    def use_judge(self, judge: Judge) -> None:
        self._manifest.decision.doubt(judge.share)  # refuses an old bundle now, and not each stream
        self._judge = judge

    def reset(self) -> None:
        self.analyzer.clear()
        self._answers: list[OpenAnswer] = []
        self._indexing: deque[OpenAnswer] = deque()
        self._admission = Admission[OpenAnswer](self.analyzer.capacity)
        self._faults: Findings = []
        self._dispatch = Dispatch(self._dispatchers)

    @property
    def step_tokens(self) -> int:
        return self.analyzer.step_tokens

    @property
    def cache_use(self) -> float:
        return self._admission.use

    @property
    def has_work(self) -> bool:
        return (
            bool(self._indexing or self._faults)
            or self._dispatch.reads_ahead
            or any(answer.closed or answer.has_work for answer in self._answers)
        )

    def open(self, stream: str, conversation: Conversation, threshold: float | None) -> Answer:
        answer = OpenAnswer(stream, conversation, threshold, self.analyzer, self._manifest, self._judge)
        self._answers.append(answer)
        self._indexing.append(answer)
        return answer

    def wait(self, seconds: float) -> None:
        if not self._indexing:
            self._dispatch.wait(seconds, filter(None, (answer.referrals.awaited for answer in self._answers)))

    @torch.inference_mode()
    def prepare(self) -> None:
        for answer in self._answers:
            if answer.closed:
                self._admission.release(answer)
        self._answers = self._open
        self._index_sources()
        for answer in self._admission.admit():
            answer.admitted = True
            with self._isolating(answer):
                self._dispatch.add(answer.read_ahead())
        for answer in self._open:
            if answer.admitted:
                with self._isolating(answer):
                    self._dispatch.add(answer.take_in())

    @torch.inference_mode()
    def run(self, grants: Grants) -> Findings:
        self._dispatch.send()  # first, so that remote detectors work while the analyzer does
        findings = self._read_words(cast(Sequence[tuple[OpenAnswer, int]], grants))
        self._dispatch.collect()
        self._judge_sentences()
        for answer in self._open:
            with self._isolating(answer):
                findings += [(answer.stream, judgement) for judgement in answer.take_judgements()]
                if answer.exhausted:
                    findings.append((answer.stream, Closed(answer.closing_reason())))
                    answer.close()
        findings, self._faults = findings + self._faults, []
        return findings

    @property
    def _open(self) -> list[OpenAnswer]:
        return [answer for answer in self._answers if not answer.closed]

    @contextmanager
    def _isolating(self, answer: OpenAnswer) -> Iterator[None]:
        """Around work on one stream's text, where an exception ends that stream and no other."""
        try:
            yield
        except Exception as error:
            log_fault(error)
            self._faults += [(answer.stream, judgement) for judgement in answer.referrals.give_up()]
            self._faults.append((answer.stream, Closed(Reason.INTERNAL_ERROR)))
            answer.close()

    def _index_sources(self) -> None:
        """Takes turns, so that a short source does not wait for the whole of a long one."""
        room = _INDEX_CHARS_IN_A_STEP
        while self._indexing and room > 0:
            answer = self._indexing.popleft()
            if answer.closed:
                continue
            share = min(max(answer.source_chars, _LEAST_INDEX_CHARS), _INDEX_CHARS_IN_A_STEP // 2)
            room -= share
            with self._isolating(answer):
                if not answer.index_sources(2 * share):
                    self._indexing.append(answer)
                elif not answer.refusal and not self._admission.enqueue(answer, answer.most_slots):
                    answer.refuse(Reason.SOURCES_TOO_LARGE)

    def _read_words(self, grants: Sequence[tuple[OpenAnswer, int]]) -> Findings:
        counts, read = self.analyzer.read([(answer.track, tokens) for answer, tokens in grants])
        if read is None:
            return []
        ends = np.cumsum(counts)
        parts = {
            answer: slice(end - n, end) for (answer, _), n, end in zip(grants, counts, ends, strict=True) if n
        }
        words, features = {}, np.zeros((ends[-1], TEXT_FEATURES), np.float32)
        for answer, part in parts.items():
            with self._isolating(answer):
                words[answer], features[part] = answer.take_read_words(part.stop - part.start)
        text = self._tensor(features)
        condensed, early = self._fusion.read_words(read.states, read.signals, text)
        rows, logits = torch.cat([condensed, text, read.surprisal], -1), early.cpu().numpy()
        return [
            (answer.stream, found)
            for answer, own in words.items()
            for found in answer.suspect(own, rows[parts[answer]], logits[parts[answer]])
        ]

    def _judge_sentences(self) -> None:
        described: list[_Described] = []
        blanks: list[tuple[OpenAnswer, OpenSentence]] = []
        for answer in self._open:
            with self._isolating(answer):
                sentences, words = answer.take_ready()
                if words is not None:
                    claims = [
                        (sentence, answer.describe(sentence)) for sentence in sentences if sentence.claim
                    ]
                    described.append(_Described(answer, claims, words))
                blanks += [(answer, sentence) for sentence in sentences if not sentence.claim]
        logits = iter(self._fuse(described) if described else ())
        for answer, claims, _ in described:
            own = list(islice(logits, len(claims)))
            with self._isolating(answer):
                for (sentence, rows), found in zip(claims, own, strict=True):
                    answer.conclude(sentence, rows, found)
        for answer, blank in blanks:
            answer.referrals.add(Judgement(blank.sentence, 0.0, [], [], []), None)

    def _fuse(self, described: Sequence[_Described]) -> list[NDArray[np.float32]]:
        """The logits of each sentence."""
        claims = [claim for own in described for claim in own.claims]
        words = torch.cat([own.words for own in described])
        if self._manifest.profile.observer:
            observed = [sentence.replies["observer"]["surprisal"] for sentence, _ in claims]
            words[:, -SURPRISAL_FEATURES:] = self._tensor(np.concatenate(observed))
        features = self._tensor(np.concatenate([rows.features for _, rows in claims]))
        logits, carried = self._fusion.read_sentences(
            words[:, :-_WORD_FEATURES],
            self._tensor(np.concatenate([rows.states for _, rows in claims])),
            torch.cat([words[:, -_WORD_FEATURES:], features], -1),
            [[len(rows.features) for _, rows in own.claims] for own in described],
            torch.stack([own.answer.carried for own in described]),
        )
        for own, state in zip(described, carried, strict=True):
            own.answer.carried = state
        return np.split(logits.cpu().numpy(), np.cumsum([len(rows.features) for _, rows in claims[:-1]]))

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
