"""Attention over the slotted cache for a packed batch: one call for each group of like-sized runs."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from groundwire.detectors.analyzer.cache import SlotPool, Slots


class Run(NamedTuple):
    """New tokens of one sequence. `slots` holds the whole sequence and ends with theirs."""

    tokens: Sequence[int]
    slots: Slots
    answer_start: int = 0
    sources: tuple[int, int] = (0, 0)
    bare_slots: Slots | None = None  # of the same answer tokens in the no-source pass


def group_runs(runs: Sequence[Run], first_row: int, pool: SlotPool, heads: int) -> list["RunGroup"]:
    # Padding is dear on a CPU and calls are dear on a GPU. Neither count grows with the streams.
    growth = 8 if pool.states.is_cuda else 1.5
    members = defaultdict(list)
    for run in runs:
        size = int(math.log(len(run.tokens) + 3, growth)), int(math.log(len(run.slots) + 64, growth))
        members[size].append((first_row, run))
        first_row += len(run.tokens)
    return [RunGroup(group, pool, heads) for group in members.values()]


class RunGroup:
    """B runs, padded to Q new tokens and S tokens in all."""

    def __init__(self, members: list[tuple[int, Run]], pool: SlotPool, heads: int) -> None:
        self._pool = pool
        self._runs = runs = [run for _, run in members]
        counts = np.array([len(run.tokens) for run in runs])[:, None]
        lengths = np.array([len(run.slots) for run in runs])[:, None]
        steps = np.arange(counts.max())
        held = np.minimum(steps, counts - 1)  # padding repeats a run's last token
        rows = np.array([row for row, _ in members])[:, None] + held
        self._shape = rows.shape
        self._padded_rows = self._tensor(rows.ravel())
        self._real = self._tensor(np.flatnonzero(steps < counts))
        self.rows = self._padded_rows[self._real]
        self._positions = self._tensor(lengths - counts + held)  # [B, Q]
        self._slots = self._tensor(_pad([run.slots for run in runs]))  # [B, S]
        planes, slots_in_plane = pool.keys_values.shape[1:3]
        self._key_heads, self._shared_by = planes // 2, heads // (planes // 2)
        plane_starts = torch.arange(planes, device=self._slots.device)[:, None] * slots_in_plane
        self._cache_rows = (plane_starts + self._slots.view(1, -1)).view(-1)
        places = torch.arange(self._slots.shape[1], device=self._slots.device)
        future = (places > self._positions[:, :, None]).repeat(1, self._shared_by, 1)
        self._mask = pool.states.new_zeros(future.shape).masked_fill_(future, -math.inf)  # [B, G*Q, S]
        bounds = self._tensor(np.array([run.sources for run in runs]))
        self._in_sources = ((places >= bounds[:, :1]) & (places < bounds[:, 1:])).to(pool.states.dtype)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self._pool.states.device, non_blocking=True)

    def _gather(self, layer: int, queries: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Queries [K, B, G*Q, D], and keys and values [K, B, S, D]. G heads share each of K key heads."""
        (runs, width), depth = self._shape, queries.shape[-1]
        cached = self._pool.gather(layer, self._cache_rows)
        keys, values = cached.view(2, self._key_heads, runs, -1, depth)
        padded = queries.index_select(0, self._padded_rows).view(runs, width, self._key_heads, -1, depth)
        return padded.permute(2, 0, 3, 1, 4).reshape(self._key_heads, runs, -1, depth), keys, values

    def _by_row(self, grouped: Tensor) -> Tensor:
        runs, width = self._shape
        split = grouped.reshape(self._key_heads, runs, self._shared_by, width, -1)
        return split.permute(1, 3, 0, 2, 4).reshape(runs * width, -1).index_select(0, self._real)

    def attend(self, layer: int, queries: Tensor) -> Tensor:
        mixed = scaled_dot_product_attention(*self._gather(layer, queries), self._mask[None], scale=1.0)
        return self._by_row(mixed)

    def attend_openly(self, layer: int, queries: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Also gives each head's share of attention on the sources, and the weights themselves."""
        grouped, keys, values = self._gather(layer, queries)
        weights = (grouped @ keys.mT).add_(self._mask).softmax(-1)
        return self._by_row(weights @ values), self._by_row(weights @ self._in_sources[:, :, None]), weights

    def inherited_deltas(self, weights: Tensor) -> Tensor:
        """CORTEX's sum of `a_ij * dh_j` over earlier answer tokens j, with `a` averaged over heads."""
        runs, width = self._shape
        bare = self._tensor(_pad([run.bare_slots for run in self._runs if run.bare_slots is not None]))
        starts = self._tensor(np.array([run.answer_start for run in self._runs]))
        places = starts[:, None] + torch.arange(bare.shape[1], device=bare.device)  # [B, A]
        earlier = places[:, None] < self._positions[:, :, None]
        places = places.clamp(max=self._slots.shape[1] - 1)
        mean = weights.view(self._key_heads, runs, self._shared_by, width, -1).mean((0, 2))
        on_answer = mean.gather(2, places[:, None].expand(-1, width, -1)) * earlier
        deltas = self._pool.states[self._slots.gather(1, places)] - self._pool.states[bare]
        return (on_answer @ deltas).flatten(0, 1).index_select(0, self._real)


def _pad(sequences: list[Slots]) -> Slots:
    padded = np.zeros((len(sequences), max(map(len, sequences))), np.int64)
    for row, slots in zip(padded, sequences, strict=True):
        row[: len(slots)] = slots
    return padded
