"""The evidence aligner: masks words of a sentence, and looks for them among the premise's tokens."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModel

from groundwire.detectors.bundle.profiles import BaseModel
from groundwire.detectors.nn.loading import load_model
from groundwire.detectors.nn.processor import Processor
from groundwire.detectors.sentence.batched import BatchedDetector
from groundwire.detectors.sentence.interface import Query, Reply
from groundwire.detectors.sentence.pairs import Pair, PairEncoder
from groundwire.detectors.text.ranges import Range, overlaps

SPAN_START, SPAN_END = -1, -2  # <ms> and <me>, which no vocabulary has
COPIES = 3
_PADDING = -1


class Masked(NamedTuple):
    """A premise, and copies of one claim with different parts masked."""

    premise: list[int]
    copies: list[list[int]]


def mask_tokens(claim: list[int], spans: Sequence[Range], markers: Sequence[int]) -> list[int]:
    """Puts the markers in place of each token range. The ranges are in order."""
    tokens, cursor = [], 0
    for start, end in spans:
        tokens += [*claim[cursor:start], *markers]
        cursor = max(cursor, end)
    return tokens + claim[cursor:]


def token_ranges(words: Sequence[Range], pair: Pair) -> list[Range]:
    """The claim's tokens for each word. A word that has none gets an empty range at the end."""
    end = len(pair.claim_places)
    rows = map(np.flatnonzero, overlaps(words, pair.claim_places))
    return [(int(row[0]), int(row[-1]) + 1) if len(row) else (end, end) for row in rows]


class AlignerModel(nn.Module):
    """Premise tokens attend only to the premise, so one encoding of it serves every masked copy."""

    def __init__(self, base: BaseModel, processor: Processor) -> None:
        super().__init__()
        self.encoder = load_model(AutoModel, base, processor)
        self.encoder.pooler = None
        self.pairs = PairEncoder(base)
        self.markers = nn.Parameter(self.encoder.get_input_embeddings().weight[[self.pairs.mask] * 2].clone())

    def trained_parameters(self) -> dict[str, nn.Parameter]:
        """The embeddings stay as the base model has them, and out of the bundle."""
        return {name: parameter for name, parameter in self.named_parameters() if "embeddings" not in name}

    def forward(self, batch: Sequence[Masked]) -> Tensor:
        """Cosines [items, markers, premise tokens], copy by copy. Both are padded at the end."""
        rows = []
        for premise, copies in batch:
            parts = [(premise, 0), *((copy, len(premise)) for copy in copies)]
            columns = [
                (ids, np.arange(at, at + len(ids)), [n] * len(ids)) for n, (ids, at) in enumerate(parts)
            ]
            rows.append(torch.from_numpy(np.hstack([np.array(column) for column in columns])).T)
        packed = pad_sequence(rows, batch_first=True, padding_value=_PADDING).to(self.markers.device)
        tokens, positions, part = packed.unbind(-1)
        is_marker = (tokens < 0) & (part != _PADDING)
        embedded = self.encoder.get_input_embeddings()(tokens.clamp(min=0))
        embedded = torch.where(is_marker[..., None], self.markers[(tokens == SPAN_END).long()], embedded)
        visible = (part[:, None, :] == 0) | (part[:, None, :] == part[:, :, None])
        segments = (
            {"token_type_ids": (part > 0).long()}
            if getattr(self.encoder.config, "type_vocab_size", 0) > 1
            else {}
        )
        states = self.encoder(
            inputs_embeds=embedded,
            attention_mask=visible[:, None],
            position_ids=positions.clamp(0, self.encoder.config.max_position_embeddings - 1),
            **segments,
        ).last_hidden_state
        # The markers' places come from the host: a mask on the device would wait for it, item by item.
        markers = pad_sequence([(row[:, 0] < 0).nonzero()[:, 0] for row in rows], batch_first=True)
        vectors = normalize(states.float(), dim=-1)
        premises = vectors[:, 1 : max(len(item.premise) for item in batch) - 1]
        return vectors.take_along_dim(markers.to(vectors.device)[..., None], 1) @ premises.mT


class Aligner(BatchedDetector):
    """Replies with `cosines` [words, premise tokens] and `places`, those tokens' ranges in the premise.

    Every `copies`-th word is masked in the same copy. With `copies=None` each has its own, as in the paper.
    """

    def __init__(
        self, base: BaseModel, weights: dict[str, Tensor], processor: Processor, copies: int | None = COPIES
    ) -> None:
        super().__init__(processor)
        self._model = AlignerModel(base, processor).requires_grad_(False)
        for name, parameter in self._model.trained_parameters().items():
            parameter.copy_(weights[name])
        self._copies = copies

    def score_together(self, queries: Sequence[Query]) -> list[Reply]:
        pairs = [self._model.pairs.encode(query.context, query.text) for query in queries]
        batch, orders = [], []
        for query, pair in zip(queries, pairs, strict=True):
            ranges = token_ranges(query.words, pair)
            count = min(self._copies or len(ranges), len(ranges))
            copies = [mask_tokens(pair.claim, ranges[first::count], [SPAN_START]) for first in range(count)]
            batch.append(Masked(pair.premise, copies))
            orders.append(np.argsort(np.argsort(np.arange(len(ranges)) % count, kind="stable")))
        return [
            {
                "cosines": cosines[order, : len(pair.premise_places)],
                "places": np.array(pair.premise_places, np.int32).reshape(-1, 2),
            }
            for cosines, order, pair in zip(self._model(batch).cpu().numpy(), orders, pairs, strict=True)
        ]
