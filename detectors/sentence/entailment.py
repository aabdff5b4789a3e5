"""The entailment detector: NLI for each word of a closed sentence, against its retrieved passages."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import layer_norm
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForSequenceClassification

from groundwire.detectors.bundle.profiles import BaseModel
from groundwire.detectors.nn.deberta import Deberta, Linear, runs_in_int8
from groundwire.detectors.nn.linear import Int8Linear, PackedLinear
from groundwire.detectors.nn.loading import load_model
from groundwire.detectors.sentence.interface import Query, Reply, in_batches
from groundwire.detectors.sentence.pairs import PairEncoder
from groundwire.detectors.text.ranges import overlaps

LABELS = ("entailment", "contradiction", "neutral")
_GPU_BATCH = 128


class EntailmentModel:
    def __init__(self, base: BaseModel, linear: Linear, device: torch.device) -> None:
        model = load_model(AutoModelForSequenceClassification, base, device)
        columns = {name.lower(): column for column, name in model.config.id2label.items()}
        if set(columns) != set(LABELS):
            raise ValueError(f"{base.name} must have the labels {', '.join(LABELS)}")
        self._columns = [columns[label] for label in LABELS]
        self._pairs, self._device = PairEncoder(base), device
        self._deberta = Deberta(model, linear)

    def __call__(self, queries: Sequence[Query]) -> tuple[Tensor, Tensor]:
        """Label logits [W, 3] and states [W, width] for all the queries' words: their tokens' means."""
        pairs = [self._pairs.encode(query.context, query.text) for query in queries]
        rows = [torch.tensor(pair.premise + pair.claim) for pair in pairs]
        tokens = pad_sequence(rows, batch_first=True, padding_value=-1, padding_side="left").to(self._device)
        keep = max(len(pair.claim) for pair in pairs)
        counts = np.array([len(query.words) for query in queries])
        shares = np.zeros((len(pairs), counts.max(), keep), np.float32)
        for own, query, pair in zip(shares, queries, pairs, strict=True):
            own[: len(query.words), -len(pair.claim) : -1] = overlaps(query.words, pair.claim_places)
        means = torch.from_numpy(shares / shares.sum(-1, keepdims=True).clip(1)).to(self._device)
        real = torch.from_numpy(np.flatnonzero(np.arange(counts.max()) < counts[:, None])).to(self._device)
        padding = (tokens < 0)[:, None, None] if len(rows) > 1 else None
        logits, states = (
            (means @ part.float()).flatten(0, 1)[real]
            for part in self._deberta(tokens.clamp(min=0), padding, keep)
        )
        return logits[:, self._columns], states


class Entailment:
    """Replies with a row for each word: `labels`, the three log-probabilities, and `states`.

    `adapters` holds the low-rank changes to the base model's weights that `training.fit_entailment` learnt.
    """

    def __init__(
        self, base: BaseModel, adapters: dict[str, Tensor], device: torch.device, *, exact: bool = False
    ) -> None:
        def merged(name: str, weight: Tensor, bias: Tensor | None) -> Callable[[Tensor], Tensor]:
            if f"{name}.up" in adapters:
                change = adapters[f"{name}.up"].float() @ adapters[f"{name}.down"].float()
                weight = weight + change.to(weight)
            rounds = runs_in_int8(name, device) and not exact
            return (Int8Linear if rounds else PackedLinear)(weight, bias)

        self._model = EntailmentModel(base, merged, device)
        # Alone, a pair's numbers repeat bit for bit, which int8 needs. One pair already fills a CPU's cores.
        self._batch = 1 if device.type == "cpu" else _GPU_BATCH

    @torch.inference_mode()
    def score(self, queries: Sequence[Query]) -> list[Reply]:
        return in_batches(self._score, queries, self._batch)

    def _score(self, queries: Sequence[Query]) -> list[Reply]:
        logits, states = self._model(queries)
        ends = np.cumsum([len(query.words) for query in queries])[:-1]
        parts = (
            np.split(part.cpu().numpy(), ends)
            for part in (logits.log_softmax(-1), layer_norm(states, states.shape[1:]))
        )
        return [{"labels": labels, "states": own} for labels, own in zip(*parts, strict=True)]
