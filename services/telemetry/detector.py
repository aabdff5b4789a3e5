"""A detector that tells each stream's trace how far it has come, and measures its steps."""

from collections.abc import Sequence
from time import perf_counter
from typing import cast

from groundwire.services.telemetry import metrics
from groundwire.services.telemetry.stream_trace import StreamTrace, Traces
from groundwire.streaming.conversation import Conversation
from groundwire.streaming.engine.interface import Answer, Detector, Grants
from groundwire.streaming.engine.scheduler import Demand
from groundwire.streaming.findings import Findings
from groundwire.streaming.segmenter import Sentence, Word

_WAITING, _READING_SOURCES = "wait for admission", "read sources"
_ANALYZER = {"detector": "analyzer"}


class ObservedAnswer:
    def __init__(self, inner: Answer, trace: StreamTrace) -> None:
        self.inner, self._trace = inner, trace
        self._source_tokens = 0  # still to read
        self._sentences = 0
        self.closed = False
        self._phase: str | None = _WAITING
        trace.enter_phase(_WAITING)

    @property
    def admitted(self) -> bool:
        return self.inner.admitted

    @property
    def demand(self) -> Demand:
        return self.inner.demand

    def add(self, parts: Sequence[Word | Sentence]) -> None:
        for part in parts:
            if isinstance(part, Sentence):
                self._trace.close_sentence(self._sentences, part.end, len(part.words))
                self._sentences += 1
        self.inner.add(parts)

    def finish(self) -> None:
        self.inner.finish()

    def note_prepared(self) -> None:
        self._source_tokens = self.inner.demand.sources
        self._enter(_READING_SOURCES if self._source_tokens else None if self.inner.admitted else _WAITING)

    def note_read(self, tokens: int) -> int:
        """Returns how many of them were the sources'."""
        sources = min(tokens, self._source_tokens)
        if sources == self._source_tokens:
            self._enter(None)
        return sources

    def close(self) -> None:
        self.closed = True
        self.inner.close()

    def _enter(self, phase: str | None) -> None:
        if phase != self._phase:
            self._phase, tokens = phase, self._source_tokens
            self._trace.enter_phase(phase, {"groundwire.tokens": tokens} if tokens else None)


class ObservedDetector:
    def __init__(self, inner: Detector, traces: Traces) -> None:
        self._inner, self._traces = inner, traces
        self._answers: list[ObservedAnswer] = []

    @property
    def name(self) -> str:
        return self._inner.name

    @property
    def step_tokens(self) -> int:
        return self._inner.step_tokens

    @property
    def cache_use(self) -> float:
        return self._inner.cache_use

    @property
    def has_work(self) -> bool:
        return self._inner.has_work

    def open(self, stream: str, conversation: Conversation, threshold: float | None) -> Answer:
        trace = self._traces[stream]
        chars = sum(len(source.text) for source in conversation.sources)
        trace.span.set_attributes({"groundwire.model": self.name, "groundwire.sources.chars": chars})
        self._answers.append(ObservedAnswer(self._inner.open(stream, conversation, threshold), trace))
        return self._answers[-1]

    def prepare(self) -> None:
        self._inner.prepare()
        self._answers = [answer for answer in self._answers if not answer.closed]
        for answer in self._answers:
            answer.note_prepared()

    def run(self, grants: Grants) -> Findings:
        granted = cast(Sequence[tuple[ObservedAnswer, int]], grants)
        began = perf_counter()
        findings = self._inner.run([(answer.inner, tokens) for answer, tokens in granted])
        if granted:
            metrics.BATCH_DURATION.record(perf_counter() - began, _ANALYZER)
            metrics.BATCH_SIZE.record(len(granted), _ANALYZER)
            self._count_tokens(granted)
        return findings

    def wait(self, seconds: float) -> None:
        self._inner.wait(seconds)

    def reset(self) -> None:
        self._answers.clear()
        self._inner.reset()

    def _count_tokens(self, granted: Sequence[tuple[ObservedAnswer, int]]) -> None:
        sources = sum(answer.note_read(tokens) for answer, tokens in granted)
        answers = sum(tokens for _, tokens in granted) - sources
        for kind, count in (("source", sources), ("answer", answers)):
            if count:
                metrics.TOKENS.add(count, {"kind": kind})
