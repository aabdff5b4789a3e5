import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from groundwire.detectors.analyzer.cache import SlotPool
from groundwire.detectors.nn.processor import Processor

SHAPE, WIDTH, SLOTS = (2, 1, 2), 3, 40


def slots_of(pool, extent):
    return [part.narrow(-2, extent.start, extent.size) for part in (pool.keys_values, pool.states)]


@given(st.lists(st.tuples(st.integers(1, 15), st.integers(0, 9)), max_size=60))
def test_what_fits_is_always_given_and_keeps_its_contents_when_it_is_moved(steps):
    pool = SlotPool(SHAPE, WIDTH, SLOTS * SlotPool.bytes_in_a_slot(SHAPE, WIDTH, Processor()), Processor())
    held = {}
    for size, choice in steps:
        while pool.used + size > SLOTS:
            with pytest.raises(MemoryError):
                pool.take(size)
            pool.give_back(leaving := list(held)[choice % len(held)])
            del held[leaving]
        extent = pool.take(size)
        held[extent] = [part.normal_().clone() for part in slots_of(pool, extent)]
        for other, contents in held.items():
            assert all(map(torch.equal, slots_of(pool, other), contents))
    assert pool.used == sum(extent.size for extent in held)
