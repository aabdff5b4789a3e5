"""CPU time and peak memory for ten times the usual sources, the usual answer, and both.

python -m benchmarks.size
"""

import random
import time
import tracemalloc

import click

from benchmarks.bundle_option import bundle_option
from groundwire.detectors.detector import load_detector
from groundwire.services.bench.workload import invented_records
from groundwire.streaming.conversation import source_texts
from groundwire.streaming.engine.engine import Engine
from groundwire.streaming.files.records import Record, record_events

SOURCE_CHARS, ANSWER_CHARS = 3_000, 800  # about RAGTruth's
SHAPES = [(1, 1), (10, 1), (1, 10), (10, 10)]


def sized(records, source_times, answer_times, seed):
    records = random.Random(seed).sample(records, len(records))
    sources = dict.fromkeys(text for record in records for _, text, *_ in source_texts(record.sources))
    return Record(
        sources=["\n\n".join(sources)[: SOURCE_CHARS * source_times]],
        answer="\n\n".join(record.answer for record in records)[: ANSWER_CHARS * answer_times],
    )


def stream(detector, record):
    """Returns the most bytes of the key-value cache that it held."""
    detector.analyzer.sources.evict()
    engine, pool, slots, last = Engine(detector), detector.analyzer.pool, 0, None
    for event in record_events(record, "stream", chunk=40):
        engine.submit(event)
        while engine.busy:
            *_, last = last, *engine.step()
            slots = max(slots, pool.used - detector.analyzer.sources.idle_slots)
    assert last.reason is None, last
    return slots * pool.slot_bytes


@click.command(help=__doc__)
@bundle_option
def main(bundle):
    detector, records, usual = load_detector(bundle), list(invented_records()), None
    stream(detector, sized(records, 10, 10, seed=0))
    for shape in SHAPES:
        began = time.process_time()
        for seed in (1, 2, 3):
            stream(detector, sized(records, *shape, seed))
        seconds, record = (time.process_time() - began) / 3, sized(records, *shape, seed=4)
        tracemalloc.start()
        megabytes = (stream(detector, record) + tracemalloc.get_traced_memory()[1]) / 2**20
        tracemalloc.stop()
        usual = usual or (seconds, megabytes)
        print(
            f"{len(record.sources[0]):>6,} source and {len(record.answer):>5,} answer characters: "
            f"{seconds:5.2f} s of CPU ({seconds / usual[0]:.1f}x), "
            f"{megabytes:5.1f} MB ({megabytes / usual[1]:.1f}x)"
        )


if __name__ == "__main__":
    main()
