"""What answers cost in the engine, beside the baseline, with no waiting for tokens."""

import time
from collections.abc import Sequence
from typing import Any
from uuid import uuid4

import torch
from msgspec.structs import replace
from torch.utils.flop_counter import FlopCounterMode

from groundwire.detectors.detector import BundleDetector
from groundwire.detectors.nn.loading import precision
from groundwire.services.bench.baseline import Baseline
from groundwire.services.bench.workload import Replayed
from groundwire.streaming.engine.engine import Engine
from groundwire.streaming.events import Done
from groundwire.streaming.segmenter import split_sentences

CADENCE = 10  # tokens between the baseline's checks
_LONG_ANSWER_TOKENS = 2200


def engine_seconds(
    detector: BundleDetector, answers: Sequence[Replayed], cadence: int
) -> tuple[float, float]:
    """Streams the answers side by side, catching up after every `cadence` tokens of each.

    Returns the time, and the cache bytes that each stream reserves.
    """
    detector.analyzer.prompts.evict()
    pool, engine = detector.analyzer.model.pool, Engine(detector)
    streams = [answer.events(uuid4().hex) for answer in answers]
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


def compare(detector: BundleDetector, baseline: Baseline, answers: Sequence[Replayed]) -> dict[str, float]:
    """Seconds for each answer, and their ratios."""
    engine_seconds(detector, answers[:1], 64)  # warm-up
    streamed, stream_bytes = engine_seconds(detector, answers, CADENCE)
    whole, _ = engine_seconds(detector, answers, 10**9)
    once = baseline.seconds([(answer.context, answer.record.answer) for answer in answers])
    sentences = baseline.seconds(
        [
            (a.context, a.record.answer[: sentence.end])
            for a in answers
            for sentence in split_sentences(a.record.answer)
        ]
    )
    rescored = baseline.seconds(
        [
            (answer.context, "".join(answer.deltas[:end]))
            for answer in answers
            for end in range(CADENCE, len(answer.deltas) + CADENCE, CADENCE)
        ]
    )
    count = len(answers)
    return {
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
        "share_of_matmul_peak": _operations(detector, answers) / whole / _peak(detector.analyzer.device),
    }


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


def _operations(detector: BundleDetector, answers: Sequence[Replayed]) -> float:
    def linear(rows: Sequence[int], *_: Any, out_shape: Sequence[int], **__: Any) -> int:
        return 2 * rows[0] * rows[1] * out_shape[1]

    packed = dict.fromkeys((torch.ops.mkldnn._linear_pointwise, torch.ops.onednn.qlinear_pointwise), linear)
    with FlopCounterMode(display=False, custom_mapping=packed) as counter:
        engine_seconds(detector, answers, 10**9)
    return float(counter.get_total_flops())


def _peak(device: torch.device) -> float:
    size = 1536 if device.type == "cpu" else 8192
    matrix = torch.randn(size, size, device=device, dtype=precision(device))
    timings = []
    for _ in range(8):
        began = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        timings.append(time.perf_counter() - began)
    return 2 * size**3 / min(timings)
