"""A sentence detector whose model reads padded batches."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial

import torch

from groundwire.detectors.nn.batches import in_batches
from groundwire.detectors.nn.memory import in_halves
from groundwire.detectors.nn.processor import Processor
from groundwire.detectors.sentence.interface import Query, Reply

_GPU_QUERIES, _GPU_CHARS = 256, 65_536
_CPU_QUERIES = 2  # more would be no cheaper, and would only delay the first


class BatchedDetector(ABC):
    def __init__(self, processor: Processor) -> None:
        self.batch_size = _GPU_QUERIES if processor.is_gpu else _CPU_QUERIES
        # One query fills a CPU's cores, and alone its numbers repeat bit for bit, however they are rounded.
        self._room = _GPU_CHARS if processor.is_gpu else 0

    @torch.inference_mode()
    def score(self, queries: Sequence[Query]) -> list[Reply]:
        lengths = [query.chars for query in queries]
        return in_batches(partial(in_halves, self.score_together), queries, lengths, self._room)

    @abstractmethod
    def score_together(self, queries: Sequence[Query]) -> list[Reply]: ...
