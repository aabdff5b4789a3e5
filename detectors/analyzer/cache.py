"""The key-value cache. Each sequence has its slots side by side, so attention reads them where they lie."""

import math
from collections import OrderedDict
from dataclasses import dataclass

import torch

from groundwire.detectors.nn.processor import Processor

Tokens = tuple[int, ...]
_IDLE_SOURCE_SLOTS = 4096


@dataclass(eq=False)
class Extent:
    """A stretch of slots, one for each token. `SlotPool.take` may move it."""

    start: int
    size: int


class SlotPool:
    """The system commits memory only for slots that get used, and the lowest are used first."""

    def __init__(
        self, shape: tuple[int, int, int], width: int, size_bytes: int, processor: Processor
    ) -> None:
        layers, heads, head_width = shape
        self.slot_bytes = self.bytes_in_a_slot(shape, width, processor)
        self.capacity = size_bytes // self.slot_bytes
        self.keys_values = torch.empty(
            layers, 2 * heads, self.capacity, head_width, dtype=processor.cached, device=processor.device
        )
        # The read layer's output, for answer tokens.
        self.states = torch.empty(self.capacity, width, device=processor.device)
        self.clear()

    @staticmethod
    def bytes_in_a_slot(shape: tuple[int, int, int], width: int, processor: Processor) -> int:
        return 2 * math.prod(shape) * processor.cached.itemsize + 4 * width

    def clear(self) -> None:
        self._extents: list[Extent] = []  # in order
        self.used = 0

    def take(self, size: int) -> Extent:
        """Succeeds whenever enough slots are free, even if it has to push other extents together."""
        if self.used + size > self.capacity:
            raise MemoryError("the key-value cache is full")
        place = self._find_gap(size)
        if place is None:
            place = self._make_gap(size)
        self._extents.insert(place, Extent(self._gap(place).start, size))
        self.used += size
        return self._extents[place]

    def give_back(self, extent: Extent) -> None:
        self._extents.remove(extent)
        self.used -= extent.size

    def _gap(self, place: int) -> range:
        """The free slots before the extent at that place, or after the last."""
        before = self._extents[place - 1] if place else Extent(0, 0)
        end = self._extents[place].start if place < len(self._extents) else self.capacity
        return range(before.start + before.size, end)

    def _find_gap(self, size: int) -> int | None:
        return next((place for place in range(len(self._extents) + 1) if len(self._gap(place)) >= size), None)

    def _make_gap(self, size: int) -> int:
        place = 0
        while len(gap := self._gap(place)) < size:
            extent = self._extents[place]
            # A layer at a time, as the two ranges may overlap and so need a copy between them.
            for slots in (*self.keys_values, self.states) if gap else ():
                slots.narrow(-2, gap.start, extent.size).copy_(
                    slots.narrow(-2, extent.start, extent.size).clone()
                )
            extent.start = gap.start
            place += 1
        return place


@dataclass(eq=False)
class SharedSources:
    """Sources after the chat template's opening. `read` of these tokens are in the cache."""

    tokens: Tokens
    extent: Extent
    read: int = 0
    users: int = 0


class SourceCache:
    """Keyed by content. The last few stay after use, for follow-up questions."""

    spare_slots = _IDLE_SOURCE_SLOTS

    def __init__(self, pool: SlotPool) -> None:
        self._pool = pool
        self._sources: dict[Tokens, SharedSources] = {}
        self._idle: OrderedDict[SharedSources, None] = OrderedDict()
        self.idle_slots = 0

    def acquire(self, tokens: Tokens) -> SharedSources:
        sources = self._sources.get(tokens)
        if sources is None:
            sources = self._sources[tokens] = SharedSources(tokens, self._pool.take(len(tokens)))
        elif sources.users == 0:
            del self._idle[sources]
            self.idle_slots -= len(tokens)
        sources.users += 1
        return sources

    def release(self, sources: SharedSources) -> None:
        sources.users -= 1
        if sources.users == 0:
            self._idle[sources] = None
            self.idle_slots += len(sources.tokens)
        self.evict(self.spare_slots)

    def evict(self, keep_slots: int = 0) -> None:
        while self.idle_slots > keep_slots:
            sources, _ = self._idle.popitem(last=False)
            del self._sources[sources.tokens]
            self.idle_slots -= len(sources.tokens)
            self._pool.give_back(sources.extent)
