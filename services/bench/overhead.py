"""The engine alone: decoding, states, words, scheduling and encoding, over a detector that costs nothing."""

import time
from collections.abc import Sequence
from itertools import cycle, islice, zip_longest

from groundwire.services.bench.workload import Replayed
from groundwire.streaming.conversation import Conversation
from groundwire.streaming.engine.engine import Engine
from groundwire.streaming.engine.interface import Answer, Grants
from groundwire.streaming.engine.scheduler import Demand
from groundwire.streaming.events import decode_inbound, encode
from groundwire.streaming.findings import Closed, Findings, Judgement
from groundwire.streaming.segmenter import Sentence, Word

_STREAMS = 1000


class _FreeAnswer:
    admitted, demand = True, Demand(0, 0)

    def __init__(self, stream: str, findings: Findings) -> None:
        self._stream, self._findings = stream, findings

    def add(self, parts: Sequence[Word | Sentence]) -> None:
        for part in parts:
            if isinstance(part, Sentence):
                self._findings.append((self._stream, Judgement(part, 0.0, [], [], [0.0] * len(part.words))))

    def finish(self) -> None:
        self._findings.append((self._stream, Closed()))

    def close(self) -> None:
        pass


class _FreeDetector:
    name, step_tokens, cache_use, has_work = "free", 1024, 0.0, False

    def __init__(self) -> None:
        self._findings: Findings = []

    def open(self, stream: str, conversation: Conversation, threshold: float | None) -> Answer:
        return _FreeAnswer(stream, self._findings)

    def prepare(self) -> None:
        pass

    def run(self, grants: Grants) -> Findings:
        findings = self._findings.copy()
        self._findings.clear()
        return findings

    def reset(self) -> None:
        self._findings.clear()

    def wait(self, seconds: float) -> None:
        pass


def engine_overhead(answers: Sequence[Replayed]) -> dict[str, float]:
    """The worst case: a step after every single token of each stream."""
    chosen = list(islice(cycle(answers), _STREAMS))
    rounds = list(zip_longest(*(map(encode, answer.events(str(n))) for n, answer in enumerate(chosen))))
    engine = Engine(_FreeDetector())
    began = time.perf_counter()
    for records in rounds:
        for record in filter(None, records):
            engine.submit(decode_inbound(record))
        for event in engine.step():
            encode(event)
    return {"deltas_per_s": sum(len(answer.deltas) for answer in chosen) / (time.perf_counter() - began)}
