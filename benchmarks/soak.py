"""A steady load through `Guard(kafka=)`, a real broker and `groundwire serve`, to see what drifts.

python -m benchmarks.soak [--minutes 30] [--bundle small] [--streams 2] [--rate 8] [--data FILE]

Lag runs from the writing of a sentence's last word to its verdict's arrival. Memory is the proportional set
size, so shared pages count once. The exit status is 1 if a verdict is lost or a stream is unverified.
"""

import sys
import tempfile
import time
from bisect import bisect_left
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate, cycle
from pathlib import Path

import click
import numpy as np
import psutil

from benchmarks.bundle_option import bundle_option
from benchmarks.rigs.broker import Broker
from benchmarks.rigs.service import Service, Traffic, topic_settings
from benchmarks.rigs.worker import paced, words_of
from groundwire import Guard, GuardError
from groundwire.services.bench.workload import Replayed, read_workload
from groundwire.streaming.events import Alert, Done

PARTITIONS, MEMORY_SAMPLES = 12, 100
QUIET_MS = 5_000  # with no record for so long, the verdict topic has been read


@dataclass
class Sent:
    began: float
    lags: list[float] = field(default_factory=list)
    done: Done | None = None

    @property
    def ending(self):
        return f"{self.done.status} ({self.done.reason})" if self.done.reason else self.done.status


def guard_one(guard, record, rate):
    words, written, sent = words_of(record.answer), [], Sent(time.monotonic())
    ends = list(accumulate(map(len, words)))

    def generate():
        for word in paced(words, rate):
            written.append(time.monotonic())
            yield word

    fresh = Replayed(record, words).uncached().record
    with suppress(GuardError):  # the last item has the reason
        for item in guard.stream(generate(), fresh.sources, fresh.question, messages=fresh.messages):
            if item.verdict:
                sent.lags.append(time.monotonic() - written[bisect_left(ends, item.verdict.end)])
            sent.done = item.done
    return sent


def keep_guarding(guard, records, rate, until):
    streams, records = [], cycle(records)
    while time.monotonic() < until:
        streams.append(guard_one(guard, next(records), rate))
    return streams


def megabytes(processes):
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / 2**20


def read_back(connection):
    with Traffic(connection) as traffic:
        count = None
        while count != (count := len(traffic.rejected) + sum(map(len, traffic.events.values()))):
            traffic.read(QUIET_MS)
        return traffic.events, traffic.rejected


def lost_and_repeated(sent, events):
    """By the topic, as another reader finds it, and by what the guard passed on. A `done` counts too."""
    copies = Counter(event.seq for event in events if not isinstance(event, Alert))
    lost = sum(seq not in copies for seq in range(sent.done.seq + 1)) + sent.done.seq - len(sent.lags)
    return lost, copies.total() - len(copies)


def report(label, streams, samples, events):
    endings = ", ".join(
        f"{count:,} {ending}" for ending, count in Counter(s.ending for s in streams).most_common()
    )
    faults = [lost_and_repeated(sent, events[sent.done.stream]) for sent in streams]
    lost, repeated = sum(own[0] for own in faults), sum(own[1] for own in faults)
    lags = [lag for sent in streams for lag in sent.lags]
    print(f"{label}: {len(streams):,} streams sent; {endings or 'none ended'}")
    print(f"  {len(lags):,} verdicts, {lost} lost, {repeated} duplicated")
    if lags:
        print(
            "  lag: p50 {:.2f} s, p95 {:.2f} s, p99 {:.2f} s, most {:.2f} s".format(
                *np.percentile(lags, [50, 95, 99, 100])
            )
        )
    if samples:
        print(
            "  median memory: service {:,.0f} MB (Analyzer {:,.0f} MB), client {:,.0f} MB".format(
                *np.median(samples, axis=0)
            )
        )
    return lost


@click.command(help=__doc__)
@click.option("--minutes", default=30.0)
@click.option("--streams", default=2, help="Answers being written together.")
@click.option("--rate", default=8.0, help="Words a second, in each answer.")
@click.option("--data", help="A file of records. Unset: invented everyday answers.")
@bundle_option
def main(minutes, streams, rate, data, bundle):
    records, seconds = read_workload(data, 1, print), 60 * minutes
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder)) as broker:
        connection, samples = broker.connection(PARTITIONS), {}
        with (
            Service(bundle.folder, connection) as service,
            Guard(**topic_settings(connection)) as guard,
            ThreadPoolExecutor(streams) as threads,
        ):
            began = time.monotonic()
            shares = (records[lane::streams] or records for lane in range(streams))
            lanes = [threads.submit(keep_guarding, guard, own, rate, began + seconds) for own in shares]
            while wait(lanes, max(1, seconds / MEMORY_SAMPLES)).not_done:
                groups = service.processes, service.replicas("Analyzer"), [psutil.Process()]
                samples[time.monotonic()] = list(map(megabytes, groups))
            sent = [stream for lane in lanes for stream in lane.result()]
        events, rejected = read_back(connection)

    for label, first, last in (("first fifth", 0, 0.2), ("last fifth", 0.8, np.inf), ("all", 0, np.inf)):
        since, until = began + first * seconds, began + last * seconds
        memory = [sample for at, sample in samples.items() if since <= at < until]
        lost = report(label, [own for own in sent if since <= own.began < until], memory, events)
    print(f"{len(rejected)} records rejected")
    sys.exit(bool(lost or rejected or any(own.done.status == "unverified" for own in sent)))


if __name__ == "__main__":
    main()
