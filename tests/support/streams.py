"""Drives an engine with cases, and compares what comes out."""

import random
from itertools import count, pairwise

import msgspec
import pytest

from groundwire.detectors.detector import load_detector
from groundwire.detectors.nn.processor import choose_processor
from groundwire.streaming.engine.engine import Engine
from groundwire.streaming.events import Alert, Delta, End, Start
from groundwire.streaming.files.records import parse_record, summarize

_names = count()


def exact_engine(bundle, cache_bytes=None, **options):
    """In the formats whose scores repeat to 1e-4, as `precision=exact` chooses them."""
    return Engine(load_detector(bundle, choose_processor("exact"), cache_bytes=cache_bytes), **options)


def events_for(case, cuts=(), **options):
    """A new stream of the case's answer, cut at those offsets."""
    name, answer = f"stream-{next(_names)}", case["answer"]
    ends = [0, *sorted(cut for cut in cuts if cut < len(answer)), len(answer)]
    deltas = [Delta(name, seq, answer[a:b]) for seq, (a, b) in enumerate(pairwise(ends), 1)]
    start = Start(stream=name, seq=0, **parse_record(case).start_fields(), **options)
    return [start, *deltas, End(name, len(deltas) + 1)]


def run(engine, *streams, seed=0, step_share=1.0):
    """Interleaves the streams at random, with steps between events. Returns each stream's output."""
    rng = random.Random(seed)
    waiting = [list(events) for events in streams]
    output = []
    while waiting := [events for events in waiting if events]:
        engine.submit(rng.choice(waiting).pop(0))
        if rng.random() < step_share:
            output += engine.step()
    output += engine.drain()
    return [[event for event in output if event.stream == events[0].stream] for events in streams]


def check(engine, case, **options):
    return summarize(None, run(engine, events_for(case, **options))[0])


def comparable(events, tolerance=None):
    """The final events, without their stream's name. With a tolerance, scores match approximately."""

    def plain(value):
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items() if key != "stream"}
        if isinstance(value, list):
            return [plain(item) for item in value]
        return pytest.approx(value, abs=tolerance) if tolerance and isinstance(value, float) else value

    return plain(msgspec.to_builtins([event for event in events if not isinstance(event, Alert)]))


def assert_same(events, expected):
    # Scores agree to 1e-4 before they are rounded to four places.
    assert comparable(events) == comparable(expected, 2.01e-4)
