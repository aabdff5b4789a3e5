"""The time from SIGKILL of an Analyzer to the next verdict of each of its streams, with a second one up.

python -m benchmarks.failover [--kills 3]
"""

import tempfile
import time
from itertools import count
from pathlib import Path

import click

from benchmarks.bundle_option import bundle_option
from benchmarks.rigs.broker import Broker
from benchmarks.rigs.service import Service, Traffic, assert_sound, group_members, new_name, wait_until
from groundwire.streaming.events import Delta, Done, End, Start

STREAMS, SENTENCE_SECONDS = 12, 0.5


def kill_once(service, traffic):
    """A sentence that is written after the kill can only be judged by a live replica."""
    names = [new_name() for _ in range(STREAMS)]
    traffic.send(Start(stream=name, seq=0, sources=["The bridge opened in 1932."]) for name in names)
    killed_at, waits = None, {}
    for seq in count(1):
        if seq == 6:
            min(service.replicas("Analyzer"), key=lambda replica: replica.create_time()).kill()
            killed_at = time.time()
        traffic.send(Delta(name, seq, f"The bridge has {seq} lamps. ") for name in names)
        time.sleep(SENTENCE_SECONDS)
        traffic.read()
        for name in names:
            for record, event in zip(traffic.records[name], traffic.events[name], strict=True):
                if killed_at and getattr(event, "seq", 0) >= 5:
                    waits.setdefault(name, record.timestamp / 1000 - killed_at)
        if len(waits) == STREAMS:
            break
    traffic.send(End(name, seq + 1) for name in names)
    traffic.wait_for(Done, names)
    for name in names:
        assert_sound(traffic.events[name])
    return sorted(waits.values())


@click.command(help=__doc__)
@click.option("--kills", default=3)
@bundle_option
def main(kills, bundle):
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder)) as broker:
        connection, two = broker.connection(), {"analyzer_min_replicas": 2, "analyzer_max_replicas": 2}
        with Service(bundle.folder, connection, **two) as service, Traffic(connection) as traffic:
            for _ in range(kills):
                wait_until(lambda: group_members(connection) == 2, "two Analyzers own partitions", 1)
                waits = kill_once(service, traffic)
                print(f"kill to next verdict: {waits[-1]:.1f} s at worst, {waits[0]:.1f} s at best")


if __name__ == "__main__":
    main()
