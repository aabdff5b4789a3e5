"""The load generator: replays answers through a transport, at a set token rate and number of streams."""

import heapq
import time
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate
from threading import Event
from uuid import uuid4

import numpy as np

from groundwire.services.bench.workload import Replayed
from groundwire.streaming.events import Done, Inbound, Outbound, Verdict
from groundwire.streaming.transport import Transport

# A generator reads the same sources before its first token.
FIRST_TOKEN_SECONDS = 0.5
_PATIENCE_SECONDS = 600


class _Stream:
    def __init__(self, answer: Replayed) -> None:
        self.name = uuid4().hex
        self.events = answer.uncached().events(self.name)
        self.ends = list(accumulate(map(len, answer.deltas)))
        self.sent: list[float] = []  # when each event was due
        self.lags: list[float] = []
        self.outcome: Done | Exception | None = None
        self.finished = Event()
        self.finished_at = 0.0

    def listen(self, event: Outbound | Exception) -> None:
        now = time.perf_counter()
        if isinstance(event, Verdict):
            self.lags.append(now - self.sent[1 + bisect_left(self.ends, event.end)])
        elif isinstance(event, Done | Exception):
            self.outcome, self.finished_at = event, now
            self.finished.set()


def _timetable(
    lane: int, streams: Sequence[_Stream], offset: float, rate: float
) -> Iterator[tuple[float, int, _Stream, Inbound]]:
    """One lane's streams, one after another. It never waits for verdicts, so falling behind shows as lag."""
    due = offset
    for stream in streams:
        start, *deltas, end = stream.events
        yield due, lane, stream, start
        due += FIRST_TOKEN_SECONDS if rate < float("inf") else 0
        for delta in deltas:
            due += 1 / rate or 1e-9  # unpaced lanes still take turns
            yield due, lane, stream, delta
        yield due, lane, stream, end


def run_load(transport: Transport, answers: Sequence[Replayed], lanes: int, rate: float) -> dict[str, float]:
    streams = [_Stream(answer) for answer in answers]
    for stream in streams:
        transport.listen(stream.name, stream.listen)
    spread = float(np.mean([len(answer.deltas) for answer in answers])) / rate  # as if already under way
    timetables = (
        _timetable(lane, streams[lane::lanes], spread * lane / lanes, rate) for lane in range(lanes)
    )
    began = time.perf_counter()
    for due, _, stream, event in heapq.merge(*timetables):
        if (early := began + due - time.perf_counter()) > 0:
            time.sleep(early)
        stream.sent.append(began + due)
        transport.send(event)
    for stream in streams:
        if not stream.finished.wait(_PATIENCE_SECONDS):
            raise TimeoutError(f"a stream got no `done` in {_PATIENCE_SECONDS} s")
        if isinstance(stream.outcome, Exception):
            raise stream.outcome
        transport.forget(stream.name)
    judged = [s for s in streams if isinstance(s.outcome, Done) and s.outcome.status != "unverified"]
    lags = [lag for stream in judged for lag in stream.lags] or [np.nan]
    return {
        "streams": lanes,
        "tokens_per_s": sum(len(s.ends) for s in judged) / (max(s.finished_at for s in streams) - began),
        "lag_p50_ms": 1e3 * float(np.percentile(lags, 50)),
        "lag_p99_ms": 1e3 * float(np.percentile(lags, 99)),
        "last_token_to_done_ms": 1e3
        * float(np.median([s.finished_at - s.sent[-1] for s in judged] or [np.nan])),
        "unverified": len(streams) - len(judged),
    }
