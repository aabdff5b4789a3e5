"""The entailment detector: NLI on a closed sentence against its retrieved passages."""

import platform
from collections.abc import Sequence

import torch
from torch.nn.functional import layer_norm
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForSequenceClassification

from groundwire.detectors.deberta import Deberta
from groundwire.detectors.linear import FusedLinear, Int8Linear
from groundwire.detectors.pairs import PairEncoder
from groundwire.detectors.pretrained import load_model
from groundwire.detectors.profiles import BaseModel
from groundwire.detectors.sentence_detector import Query, Reply, in_batches, overlaps

LABELS = ("entailment", "contradiction", "neutral")
_GPU_BATCH = 128


class Entailment:
    """Replies with `labels`, the three log-probabilities, and `states`, a row for each word."""

    def __init__(self, base: BaseModel, device: torch.device, *, exact: bool = False) -> None:
        model = load_model(AutoModelForSequenceClassification, base, device)
        columns = {name.lower(): column for column, name in model.config.id2label.items()}
        if set(columns) != set(LABELS):
            raise ValueError(f"{base.name} must have the labels {', '.join(LABELS)}")
        self._columns = [columns[label] for label in LABELS]
        self._pairs = PairEncoder(base)
        self._device = device
        has_int8 = device.type == "cpu" and platform.machine().lower() in ("x86_64", "amd64")
        self._model = Deberta(model, Int8Linear if has_int8 and not exact else FusedLinear)
        # Alone, a pair's numbers repeat bit for bit, which int8 needs. One pair already fills a CPU's cores.
        self._batch = 1 if device.type == "cpu" else _GPU_BATCH

    @torch.inference_mode()
    def score(self, queries: Sequence[Query]) -> list[Reply]:
        return in_batches(self._score, queries, self._batch)

    def _score(self, queries: Sequence[Query]) -> list[Reply]:
        pairs = [self._pairs.encode(query.context, query.text) for query in queries]
        rows = [torch.tensor(pair.premise + pair.claim) for pair in pairs]
        tokens = pad_sequence(rows, batch_first=True, padding_value=-1).to(self._device)
        logits, states = self._model(
            tokens.clamp(min=0), (tokens < 0)[:, None, None] if len(rows) > 1 else None
        )
        labels, states = logits.float().log_softmax(-1)[:, self._columns].cpu(), states.cpu()
        replies = []
        for query, pair, label, state in zip(queries, pairs, labels, states, strict=True):
            of_claim = state[len(pair.premise) :][: len(pair.claim_places)].float()
            words = torch.from_numpy(overlaps(query.words, pair.claim_places)).float() @ of_claim
            replies.append({"labels": label.numpy(), "states": layer_norm(words, words.shape[1:]).numpy()})
        return replies
