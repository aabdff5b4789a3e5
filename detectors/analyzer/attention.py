"""Attention for a packed batch, on the keys and values where they lie in the cache."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from groundwire.detectors.nn.processor import Processor

# A tile's scores stay in the processor's cache. Only whole tiles repay a CPU for turning them into bf16.
_TILE_TOKENS = 64


class Run(NamedTuple):
    """New tokens of one sequence. They see its lane up to themselves, and all of `sources`."""

    tokens: Sequence[int]
    lane: int  # the slot of the sequence's first token
    cached: int  # tokens before them in the lane
    sources: range = range(0)  # slots outside the lane, which stand before these tokens


class Tile(NamedTuple):
    """A piece of a run."""

    row: int
    tokens: int
    lane: int
    cached: int
    sources_start: int
    sources_length: int


def tiles(runs: Sequence[Run], most_tokens: int) -> Iterator[Tile]:
    row = 0
    for tokens, lane, cached, sources in runs:
        for done in range(0, len(tokens), most_tokens):
            count = min(most_tokens, len(tokens) - done)
            yield Tile(row + done, count, lane, cached + done, sources.start, len(sources))
        row += len(tokens)


@cache
def _future(shared_by: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """[Q*G, Q]: hides a tile's later tokens from each of its rows."""
    square = torch.full((_TILE_TOKENS, _TILE_TOKENS), -torch.inf, dtype=dtype, device=device)
    return square.triu(1).repeat_interleave(shared_by, 0)


class TiledAttention:
    """Plain matrix products, a tile at a time. On a CPU they are at least as fast as torch's fused kernel."""

    def __init__(self, runs: Sequence[Run], shared_by: int, processor: Processor) -> None:
        self._tiles = list(tiles(runs, _TILE_TOKENS))
        self._shared_by, self._floats = shared_by, processor.floats

    def __call__(self, queries: Tensor, cached: Tensor) -> tuple[Tensor, Tensor]:
        """Takes scaled queries [K, T, G, D], where G heads share each of K key heads, and one layer's cache.

        Returns the mixed values [K, T, G, D], and each head's share of attention on the sources [K, T, G].
        """
        rows, group = queries.flatten(1, 2), self._shared_by
        mixed, shares = torch.empty_like(rows), rows.new_zeros(rows.shape[:2], dtype=torch.float32)
        for tile in self._tiles:
            own = slice(tile.row * group, (tile.row + tile.tokens) * group)
            mixed[:, own], on_sources = self._attend(tile, rows[:, own], cached)
            if on_sources is not None:
                shares[:, own] = on_sources.sum(-1, dtype=torch.float32)
        return mixed.view(queries.shape), shares.view(queries.shape[:3])

    def _attend(self, tile: Tile, rows: Tensor, cached: Tensor) -> tuple[Tensor, Tensor | None]:
        dtype = self._floats if tile.tokens == _TILE_TOKENS else cached.dtype
        rows, seen = rows.to(dtype), tile.cached + tile.tokens
        keys, values = cached.narrow(1, tile.lane, seen).to(dtype).chunk(2)
        scores = torch.bmm(rows, keys.mT)
        if tile.tokens > 1:
            future = _future(self._shared_by, dtype, rows.device)
            scores[..., tile.cached :].add_(future[: rows.shape[1], : tile.tokens])
        if not tile.sources_length:
            return torch.bmm(scores.softmax(-1), values), None
        sources = cached.narrow(1, tile.sources_start, tile.sources_length)
        source_keys, source_values = sources.to(dtype).chunk(2)
        weights = torch.cat([torch.bmm(rows, source_keys.mT), scores], -1).softmax(-1)
        on_sources, on_lane = weights.split_with_sizes([tile.sources_length, seen], -1)
        return torch.bmm(on_sources, source_values).baddbmm_(on_lane, values), on_sources
