"""Which partitions a client writes to and reads, under any order of streams."""

import random
from collections import Counter

import pytest

from groundwire.streaming.client import partitions as module
from groundwire.streaming.client.partitions import Partitions


@pytest.mark.parametrize("seed", range(20))
def test_an_open_stream_keeps_its_partition_and_its_verdicts_are_always_read(seed, monkeypatch):
    rng, now, placed = random.Random(seed), 0.0, {}
    monkeypatch.setattr(module, "monotonic", lambda: now)
    partitions, answered_on = Partitions(rng.randint(1, 6)), [rng.randrange(5) for _ in range(400)]
    for step in range(300):
        now += rng.expovariate(0.2)
        action, stream = rng.random(), rng.choice([*placed] or [None])
        if action < 0.35 or stream is None:
            placed[str(step)] = partitions.place(str(step), rng.choice([None, str(rng.randint(0, step))]))
        elif action < 0.65:
            partitions.hear(stream, answered_on[placed[stream]])
        elif action < 0.98:
            partitions.release(stream)
            del placed[stream]
        else:
            partitions.count += 1
        read = partitions.to_read()
        for stream, own in placed.items():
            assert partitions.of(stream) == own < partitions.count
            assert read is None or answered_on[own] in read
    for stream in placed:
        partitions.release(stream)
    now += 60
    assert partitions.to_read() == set()


@pytest.mark.parametrize(("streams", "loads"), [(4, [4]), (9, [1, 4, 4]), (120, [10] * 12)])
def test_few_streams_share_a_partition_and_many_are_spread_evenly(streams, loads):
    partitions = Partitions(12)
    assert sorted(Counter(partitions.place(str(number)) for number in range(streams)).values()) == loads


def test_a_continuation_goes_where_its_sources_were_read():
    partitions = Partitions(12)
    first = partitions.place("blocked")
    partitions.release("blocked")
    for number in range(20):
        partitions.place(str(number))
    assert partitions.place("repair", continues="blocked") == first
