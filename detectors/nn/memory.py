"""Goes on with smaller pieces of work when memory runs out."""

import logging
from collections.abc import Callable, Sequence
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")
_log = logging.getLogger(__name__)


def is_out_of_memory(error: Exception) -> bool:
    """Torch's CPU allocator raises a plain RuntimeError."""
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(error)


def in_halves(run: Callable[[Sequence[Item]], Sequence[Result]], items: Sequence[Item]) -> list[Result]:
    """`run` must be safe to repeat. The error is raised only if one item alone does not fit."""
    try:
        return list(run(items))
    except Exception as error:
        if len(items) < 2 or not is_out_of_memory(error):
            raise
    # Out here, as the exception's frames hold the tensors.
    _log.warning("out of memory on a batch of %d: going on with its halves", len(items))
    return in_halves(run, items[: len(items) // 2]) + in_halves(run, items[len(items) // 2 :])
