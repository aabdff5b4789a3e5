"""A worker's memory over many short streams, each with sources of its own, and after them.

python -m benchmarks.memory [--streams 10000]
"""

import time

import click
import psutil

from benchmarks.bundle_option import bundle_option
from benchmarks.rigs.worker import Rig
from groundwire.detectors.detector import load_detector
from groundwire.streaming.files.records import Record, record_events

TOGETHER = 50


@click.command(help=__doc__)
@click.option("--streams", default=10_000)
@bundle_option
def main(streams, bundle):
    detector = load_detector(bundle)
    rig, began = Rig(detector), time.process_time()

    def report(label):
        memory, cached = psutil.Process().memory_info().rss / 2**20, detector.analyzer.pool.used
        held = cached - detector.analyzer.sources.idle_slots
        print(
            f"{label:>14}: {memory:6.1f} MB resident, {rig.engine.open_streams} open, {held} cache slots held"
        )

    report("idle")
    for first in range(0, streams, TOGETHER):
        for number in range(first, first + TOGETHER):
            # Few distinct words, so that the bounded caches of words fill early and hide no leak.
            order = f"The order {number // 100} of shop {number % 100}"
            record = Record(sources=[f"{order} has shipped."], answer=f"{order} is late.")
            rig.write(*record_events(record, f"stream-{number}", chunk=8))
        rig.now += 1
        while rig.worker.turn() or rig.engine.busy:
            pass
        rig.log.flush()
        for records in (rig.broker.answers[0], rig.broker.verdicts[0]):
            records[:] = [None] * len(records)  # a real broker's memory is not the worker's
        if first == 0 or (first + TOGETHER) % (streams // 5) == 0:
            report(f"{first + TOGETHER:,} streams")
    print(f"{time.process_time() - began:.0f} s of CPU")


if __name__ == "__main__":
    main()
