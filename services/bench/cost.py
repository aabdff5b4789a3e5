"""What answers cost in the engine, beside the baseline, with no waiting for tokens."""

import time
from collections.abc import Mapping, Sequence
from uuid import uuid4

from msgspec.structs import replace

from groundwire.detectors.detector import BundleDetector
from groundwire.services.bench.baseline import CADENCE, Baseline
from groundwire.services.bench.workload import Replayed
from groundwire.streaming.engine.engine import Engine
from groundwire.streaming.events import Done

_LONG_ANSWER_TOKENS = 2200


def engine_seconds(
    detector: BundleDetector, answers: Sequence[Replayed], cadence: int
) -> tuple[float, float]:
    """Streams the answers side by side, catching up after every `cadence` tokens of each.

    Returns the time, and the cache bytes that each stream reserves.
    """
    pool, engine = detector.analyzer.pool, Engine(detector)
    streams = [answer.uncached().events(uuid4().hex) for answer in answers]
    peak = 0.0
    began = time.perf_counter()
    for first in range(0, max(map(len, streams)), cadence):
        for events in streams:
            for event in events[first : first + cadence]:
                engine.submit(event)
        for result in engine.drain():
            peak = max(peak, detector.cache_use)
            if isinstance(result, Done) and result.reason:
                raise ValueError(f"an answer ended unverified ({result.reason}), so it cannot be timed")
    return time.perf_counter() - began, peak * pool.capacity * pool.slot_bytes / len(answers)


def compare(
    detector: BundleDetector, baselines: Mapping[str, Baseline], answers: Sequence[Replayed]
) -> dict[str, dict[str, float]]:
    """Seconds for each answer, and their ratios, against each baseline."""
    engine_seconds(detector, answers[:1], 64)  # warm-up
    streamed, stream_bytes = engine_seconds(detector, answers, CADENCE)
    whole, _ = engine_seconds(detector, answers, 10**9)
    count, columns = len(answers), {}
    for name, baseline in baselines.items():
        once, sentences, rescored = (
            timed(answers) for timed in (baseline.once, baseline.at_each_sentence, baseline.at_cadence)
        )
        columns[name] = {
            "answers": count,
            "source_tokens": sum(len(detector.analyzer.prompter.encode(a.context)) for a in answers) / count,
            "answer_tokens": sum(len(answer.deltas) for answer in answers) / count,
            "groundwire_streamed_s": streamed / count,
            "groundwire_whole_s": whole / count,
            "baseline_once_s": once / count,
            "baseline_each_sentence_s": sentences / count,
            "baseline_every_10_tokens_s": rescored / count,
            "times_cheaper_than_every_10_tokens": rescored / streamed,
            "times_cheaper_than_each_sentence": sentences / streamed,
            "cost_against_once": streamed / once,
            "cache_mb_per_stream": stream_bytes / 1e6,
        }
    return columns


def position_cost(detector: BundleDetector, answer: Replayed) -> dict[str, float]:
    """One answer repeated, so that the early and the late tokens are the same text."""
    deltas = [*answer.deltas, "\n\n"] * (_LONG_ANSWER_TOKENS // len(answer.deltas) + 1)
    events = Replayed(replace(answer.record, answer="".join(deltas)), deltas).events(uuid4().hex)
    engine_seconds(detector, [answer], CADENCE)  # so that the early tokens are as warm as the late
    engine, seconds = Engine(detector), []
    engine.submit(events[0])
    list(engine.drain())
    for first in range(1, len(events), CADENCE):
        began = time.perf_counter()
        for event in events[first : first + CADENCE]:
            engine.submit(event)
        list(engine.drain())
        seconds.append((time.perf_counter() - began) / CADENCE)

    def around(token: int, reach: int) -> float:
        own = seconds[(token - reach) // CADENCE : (token + reach) // CADENCE]
        return sum(own) / len(own)

    # The late stretch is wide enough to hold a slide of the window.
    early, late = around(100, 100), around(2000, 200)
    return {"token_100_ms": 1e3 * early, "token_2000_ms": 1e3 * late, "late_against_early": late / early}
