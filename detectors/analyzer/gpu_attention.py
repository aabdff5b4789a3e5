"""`TiledAttention` as one Triton kernel for all the tiles of a step. It needs no memory of its own."""

from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor

from groundwire.detectors.analyzer.attention import Run, Tile, tiles
from groundwire.detectors.nn.processor import Processor

# A live stream brings a token or two, and a source hundreds.
_FEW_ROWS, _MANY_ROWS = 16, 64
_KEYS = 64


@triton.jit
def _read(queries, keys, values, first, count, last_seen, highest, total, mixed, DEPTH, PADDED, KEYS):
    """Carries an online softmax over `count` slots. Each row sees them up to its `last_seen`."""
    columns = tl.arange(0, PADDED)[None, :]
    for start in range(0, count, KEYS):
        places = start + tl.arange(0, KEYS)
        at = (first + places[:, None]) * DEPTH + columns
        held = (places[:, None] < count) & (columns < DEPTH)
        scores = tl.dot(queries, tl.trans(tl.load(keys + at, held, 0.0)), input_precision="ieee")
        scores = tl.where(places[None, :] <= last_seen[:, None], scores, -float("inf"))
        higher = tl.maximum(highest, tl.max(scores, 1))
        weights, fading = tl.exp(scores - higher[:, None]), tl.exp(highest - higher)
        block = tl.dot(weights.to(queries.dtype), tl.load(values + at, held, 0.0), input_precision="ieee")
        highest, total, mixed = higher, total * fading + tl.sum(weights, 1), mixed * fading[:, None] + block
    return highest, total, mixed


# Triton would compile again for a row count of 1 or a multiple of 16, while every stream waits.
@triton.jit(do_not_specialize=["all_rows"])
def attend(
    table,
    queries,
    keys,
    values,
    output,
    shares,
    all_rows,
    slots,
    GROUP: tl.constexpr,
    DEPTH: tl.constexpr,
    PADDED: tl.constexpr,
    ROWS: tl.constexpr,
    KEYS: tl.constexpr,
):
    tile, head = table + 6 * tl.program_id(0), tl.program_id(1).to(tl.int64)
    row, count, lane, cached = tl.load(tile), tl.load(tile + 1), tl.load(tile + 2), tl.load(tile + 3)
    sources, source_count = tl.load(tile + 4), tl.load(tile + 5)
    steps, columns = tl.arange(0, ROWS), tl.arange(0, PADDED)[None, :]
    rows, real = head * all_rows + row * GROUP + steps, steps < count * GROUP
    at, held = rows[:, None] * DEPTH + columns, real[:, None] & (columns < DEPTH)
    own = tl.load(queries + at, held, 0.0)
    keys, values = keys + head * slots * DEPTH, values + head * slots * DEPTH
    highest, total = tl.full([ROWS], -1e30, tl.float32), tl.zeros([ROWS], tl.float32)
    mixed = tl.zeros([ROWS, PADDED], tl.float32)
    last_seen = tl.zeros([ROWS], tl.int32) + source_count - 1
    source_highest, source_total, mixed = _read(
        own,
        keys,
        values,
        sources.to(tl.int64),
        source_count,
        last_seen,
        highest,
        total,
        mixed,
        DEPTH,
        PADDED,
        KEYS,
    )
    last_seen = cached + steps // GROUP
    highest, total, mixed = _read(
        own,
        keys,
        values,
        lane.to(tl.int64),
        cached + count,
        last_seen,
        source_highest,
        source_total,
        mixed,
        DEPTH,
        PADDED,
        KEYS,
    )
    tl.store(output + at, (mixed / total[:, None]).to(own.dtype), held)
    # The sources' sum of exponentials, over that of all that was seen.
    tl.store(shares + rows, source_total * tl.exp(source_highest - highest) / total, real)


def kernel_sizes(shared_by: int, depth: int, rows: int, dtype: torch.dtype) -> dict[str, int]:
    padded = max(triton.next_power_of_2(depth), 16)
    # Blocks of keys and values have to fit in shared memory, of which a T4 has 64 KB.
    keys = min(_KEYS, max(8192 // (padded * dtype.itemsize), 16))
    return {"GROUP": shared_by, "DEPTH": depth, "PADDED": padded, "ROWS": rows, "KEYS": keys}


class KernelAttention:
    def __init__(self, runs: Sequence[Run], shared_by: int, processor: Processor) -> None:
        many = max(_MANY_ROWS, triton.next_power_of_2(shared_by))
        by_rows: dict[int, list[Tile]] = {}
        for tile in tiles(runs, many // shared_by):
            by_rows.setdefault(_FEW_ROWS if tile.tokens * shared_by <= _FEW_ROWS else many, []).append(tile)
        self._tables = {
            rows: torch.tensor(own, dtype=torch.int32, device=processor.device)
            for rows, own in by_rows.items()
        }

    def __call__(self, queries: Tensor, cached: Tensor) -> tuple[Tensor, Tensor]:
        queries = queries.contiguous()
        key_heads, tokens, shared_by, depth = queries.shape
        mixed, shares = torch.empty_like(queries), queries.new_empty(queries.shape[:3], dtype=torch.float32)
        for rows, table in self._tables.items():
            attend[len(table), key_heads](
                table,
                queries,
                *cached.chunk(2),
                mixed,
                shares,
                tokens * shared_by,
                cached.shape[1],
                **kernel_sizes(shared_by, depth, rows, queries.dtype),
            )
        return mixed, shares
