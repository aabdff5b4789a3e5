"""What a token's delta inherits from the answer before it. Only this needs attention's own weights."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from groundwire.detectors.analyzer.attention import Run
from groundwire.detectors.analyzer.cache import SlotPool
from groundwire.detectors.nn.batches import by_length

# Bounds on a padded group of runs, and so on the memory that this takes.
MOST_SLOTS, _MOST_ROWS = 32_768, 4096


class AnswerRun(NamedTuple):
    """The same answer tokens in both passes. Their two lanes are laid out alike."""

    sourced: Run
    bare: Run
    answer_start: int  # in the lane


def inherited_deltas(runs: Sequence[AnswerRun], queries: Tensor, shares: Tensor, pool: SlotPool) -> Tensor:
    """CORTEX's sum of `a_ij * dh_j` over earlier answer tokens j, with `a` averaged over the heads.

    `queries` [K, T, G, D] and `shares` [K, T, G] are the last layer's, and begin with the sourced runs' rows.
    """
    counts = np.array([len(run.sourced.tokens) for run in runs])
    table = np.array(
        [(run.sourced.lane, run.bare.lane, run.sourced.cached, run.answer_start) for run in runs]
    )
    table = np.column_stack([table, counts, counts.cumsum() - counts])
    inherited = pool.states.new_empty(counts.sum(), pool.states.shape[1])
    longest = (table[:, 2] + counts).max()
    for group in by_length(np.maximum(counts, longest * _MOST_ROWS // MOST_SLOTS).tolist(), _MOST_ROWS):
        rows, deltas = _inherit(table[group], queries, shares, pool)
        inherited[rows] = deltas
    return inherited


def _inherit(table: np.ndarray, queries: Tensor, shares: Tensor, pool: SlotPool) -> tuple[Tensor, Tensor]:
    """B runs, padded to Q new tokens and L in the lane. Padding repeats a run's last token."""
    device = queries.device
    steps = torch.arange(table[:, 4].max(), device=device)
    places = torch.arange((table[:, 2] + table[:, 4]).max(), device=device)
    sourced, bare, cached, answer_start, counts, first_rows = torch.from_numpy(table).to(device).T[..., None]
    steps = steps.minimum(counts - 1)  # [B, Q]
    rows, own_place = first_rows + steps, (cached + steps)[..., None]
    held = places.minimum(cached + counts - 1)  # [B, L]
    keys = pool.keys_values[-1, : len(queries)][:, sourced + held].float()  # [K, B, L, D]
    scores = torch.einsum("kbqgd,kbld->kgbql", queries[:, rows].float(), keys)
    on_lane = 1 - shares[:, rows].permute(0, 3, 1, 2)[..., None]
    weights = scores.masked_fill_(places > own_place, -torch.inf).softmax(-1).mul_(on_lane).mean((0, 1))
    weights *= (places >= answer_start[..., None]) & (places < own_place)
    held = held.maximum(answer_start)  # the question's slots hold no states
    return rows, weights @ pool.states[sourced + held].sub_(pool.states[bare + held])
