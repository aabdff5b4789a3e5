"""The entailment detector: NLI for each word of a closed sentence, against its retrieved passages."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import layer_norm

from groundwire.detectors.bundle.profiles import BaseModel
from groundwire.detectors.nn.deberta import Deberta, MakeLinear, runs_in_int8
from groundwire.detectors.nn.linear import Linear, frozen_linear
from groundwire.detectors.nn.loading import Checkpoint
from groundwire.detectors.nn.processor import Processor
from groundwire.detectors.sentence.batched import BatchedDetector
from groundwire.detectors.sentence.interface import Query, Reply
from groundwire.detectors.sentence.pairs import PairEncoder
from groundwire.detectors.text.ranges import overlaps

LABELS = ("entailment", "contradiction", "neutral")
_LENGTH_STEP = 16  # a CPU builds a kernel for each length that it meets


def _rounded_up(length: int) -> int:
    return -(-length // _LENGTH_STEP) * _LENGTH_STEP


class EntailmentModel:
    def __init__(self, base: BaseModel, linear: MakeLinear, processor: Processor) -> None:
        weights = Checkpoint(base, "deberta.")
        columns = {name.lower(): column for column, name in weights.config.id2label.items()}
        if set(columns) != set(LABELS):
            raise ValueError(f"{base.name} must have the labels {', '.join(LABELS)}")
        self._columns = [columns[label] for label in LABELS]
        self._pairs, self._device = PairEncoder(base), processor.device
        self._deberta = Deberta(weights, processor, linear)

    def __call__(self, queries: Sequence[Query]) -> tuple[Tensor, Tensor]:
        """Label logits [W, 3] and states [W, width] for all the queries' words: their tokens' means."""
        pairs = [self._pairs.encode(query.context, query.text) for query in queries]
        rows = [pair.premise + pair.claim for pair in pairs]
        length = _rounded_up(max(map(len, rows)))
        keep = _rounded_up(max(len(pair.claim) for pair in pairs))
        tokens = torch.tensor([[-1] * (length - len(row)) + row for row in rows]).to(self._device)
        counts = np.array([len(query.words) for query in queries])
        shares = np.zeros((len(pairs), counts.max(), keep), np.float32)
        for own, query, pair in zip(shares, queries, pairs, strict=True):
            own[: len(query.words), -len(pair.claim) : -1] = overlaps(query.words, pair.claim_places)
        means = torch.from_numpy(shares / shares.sum(-1, keepdims=True).clip(1)).to(self._device)
        real = torch.from_numpy(np.flatnonzero(np.arange(counts.max()) < counts[:, None])).to(self._device)
        padding = tokens[:, None, None, : length - min(map(len, rows))] < 0
        logits, states = (
            (means @ part.float()).flatten(0, 1)[real]
            for part in self._deberta(tokens.clamp(min=0), padding, keep)
        )
        return logits[:, self._columns], states


class Entailment(BatchedDetector):
    """Replies with a row for each word: `labels`, the three log-probabilities, and `states`.

    `adapters` holds the low-rank changes to the base model's weights that `training.fit.entailment` learnt.
    """

    def __init__(self, base: BaseModel, adapters: dict[str, Tensor], processor: Processor) -> None:
        def merged(name: str, weight: Tensor, bias: Tensor | None) -> Linear:
            if f"{name}.up" in adapters:
                weight.addmm_(adapters[f"{name}.up"].float(), adapters[f"{name}.down"].float())
            return frozen_linear(weight, bias, processor, int8=runs_in_int8(name, processor))

        super().__init__(processor)
        self._model = EntailmentModel(base, merged, processor)

    def score_together(self, queries: Sequence[Query]) -> list[Reply]:
        logits, states = self._model(queries)
        ends = np.cumsum([len(query.words) for query in queries])[:-1]
        parts = (
            np.split(part.cpu().numpy(), ends)
            for part in (logits.log_softmax(-1), layer_norm(states, states.shape[1:]))
        )
        return [{"labels": labels, "states": own} for labels, own in zip(*parts, strict=True)]
