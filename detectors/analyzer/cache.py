"""The key-value cache: one slot for each token, and prompts that streams share."""

from collections import OrderedDict
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

Slots = NDArray[np.int64]
Tokens = tuple[int, ...]
NO_SLOTS: Slots = np.empty(0, np.int64)
_IDLE_PROMPT_TOKENS = 4096


class SlotPool:
    """Slot 0 stays zero and pads batches. The system commits memory only for slots that get used."""

    def __init__(self, shape: tuple[int, int, int], width: int, size_bytes: int, like: torch.Tensor) -> None:
        layers, heads, head_width = shape
        self.slot_bytes = (2 * layers * heads * head_width + width) * like.element_size()
        self.capacity = size_bytes // self.slot_bytes
        self.keys_values = like.new_empty(layers, 2 * heads, self.capacity + 1, head_width)
        self.states = like.new_empty(self.capacity + 1, width)  # the read layer's output, for answer tokens
        self.keys_values[:, :, 0] = 0
        self.states[0] = 0
        self._gathered = like.new_empty(0, head_width)
        self.clear()

    def clear(self) -> None:
        self._free = np.arange(self.capacity, 0, -1)
        self.used = 0

    def gather(self, layer: int, rows: torch.Tensor) -> torch.Tensor:
        """Rows of a layer's keys and values, valid until the next call: new buffers cost page faults."""
        cached = self.keys_values[layer].flatten(0, 1)
        if len(self._gathered) < len(rows):
            self._gathered = cached.new_empty(2 * len(rows), cached.shape[1])
        return torch.index_select(cached, 0, rows, out=self._gathered[: len(rows)])

    def take(self, count: int) -> Slots:
        top = self.capacity - self.used
        if count > top:
            raise MemoryError("the key-value cache is full")
        self.used += count
        return self._free[top - count : top][::-1].copy()

    def give_back(self, slots: Slots) -> None:
        top = self.capacity - self.used
        self._free[top : top + len(slots)] = slots[::-1]
        self.used -= len(slots)


@dataclass(eq=False)
class Prompt:
    """A run of tokens after its parent's. `slots` covers the parent's tokens too."""

    parent: "Prompt | None"
    tokens: Tokens
    slots: Slots
    read: int = 0
    users: int = 0

    @property
    def start(self) -> int:
        return len(self.slots) - len(self.tokens)


class PromptCache:
    """A tree of prompts keyed by content. The last few stay after use, for follow-up questions."""

    spare_tokens = _IDLE_PROMPT_TOKENS

    def __init__(self, pool: SlotPool) -> None:
        self._pool = pool
        self._prompts: dict[tuple[Prompt | None, Tokens], Prompt] = {}
        self._idle: OrderedDict[Prompt, None] = OrderedDict()
        self.idle_tokens = 0

    def acquire(self, *parts: Tokens) -> list[Prompt]:
        chain: list[Prompt] = []
        for tokens in parts:
            parent = chain[-1] if chain else None
            prompt = self._prompts.get((parent, tokens))
            if prompt is None:
                slots = np.concatenate([parent.slots if parent else NO_SLOTS, self._pool.take(len(tokens))])
                prompt = self._prompts[parent, tokens] = Prompt(parent, tokens, slots)
            elif prompt.users == 0:
                del self._idle[prompt]
                self.idle_tokens -= len(tokens)
            prompt.users += 1
            chain.append(prompt)
        return chain

    def release(self, chain: list[Prompt]) -> None:
        # Children go idle first, so none outlives the parent whose slots it points to.
        for prompt in reversed(chain):
            prompt.users -= 1
            if prompt.users == 0:
                self._idle[prompt] = None
                self.idle_tokens += len(prompt.tokens)
        self.evict(self.spare_tokens)

    def evict(self, keep_tokens: int = 0) -> None:
        while self._idle and (self.idle_tokens > keep_tokens or not keep_tokens):
            prompt, _ = self._idle.popitem(last=False)
            del self._prompts[prompt.parent, prompt.tokens]
            self.idle_tokens -= len(prompt.tokens)
            self._pool.give_back(prompt.slots[prompt.start :])
