"""The baseline: a ModernBERT-base token classifier that re-reads everything for each check."""

import time
from collections.abc import Sequence

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForTokenClassification

from groundwire.detectors.bundle.profiles import BaseModel
from groundwire.detectors.nn.loading import load_config, load_tokenizer, plain_tokenizer
from groundwire.services.bench.workload import Replayed
from groundwire.streaming.segmenter import split_sentences

CADENCE = 10  # tokens between its checks
_GPU_BATCH_TOKENS = 65_536
_CPU_BATCH_TOKENS = 2048  # by here the products run at full speed, and more only spills the processor's cache


class Baseline:
    """Its weights are random: speed does not depend on them."""

    def __init__(self, name: str, device: torch.device, dtype: torch.dtype) -> None:
        config = load_config(BaseModel(name))
        model = AutoModelForTokenClassification.from_config(config, dtype=dtype)
        self._model, self._device = model.to(device).eval(), device
        self._tokenizer = plain_tokenizer(load_tokenizer(BaseModel(name)))
        self._window: int = config.max_position_embeddings
        self.seconds([("Warm", "up.")] * 2)

    def once(self, answers: Sequence[Replayed]) -> float:
        return self.seconds([(answer.context, answer.record.answer) for answer in answers])

    def at_each_sentence(self, answers: Sequence[Replayed]) -> float:
        return self.seconds(
            [
                (answer.context, answer.record.answer[: sentence.end])
                for answer in answers
                for sentence in split_sentences(answer.record.answer)
            ]
        )

    def at_cadence(self, answers: Sequence[Replayed]) -> float:
        return self.seconds(
            [
                (answer.context, "".join(answer.deltas[:end]))
                for answer in answers
                for end in range(CADENCE, len(answer.deltas) + CADENCE, CADENCE)
            ]
        )

    @torch.inference_mode()
    def seconds(self, checks: Sequence[tuple[str, str]]) -> float:
        """For these (context, answer so far) pairs, batched by length. Tokenizing is not charged to it."""
        rows = sorted(
            (torch.tensor(self._tokenizer.encode(*pair).ids[-self._window :]) for pair in checks), key=len
        )
        budget = _CPU_BATCH_TOKENS if self._device.type == "cpu" else _GPU_BATCH_TOKENS
        began = time.perf_counter()
        while rows:
            batch = [rows.pop()]
            while (
                rows and (len(batch) + 1) * len(batch[0]) <= budget and len(rows[-1]) > 0.97 * len(batch[0])
            ):
                batch.append(rows.pop())
            tokens = pad_sequence(batch, batch_first=True, padding_value=-1).to(self._device)
            self._model(tokens.clamp(min=0), attention_mask=tokens >= 0).logits.cpu()
        return time.perf_counter() - began
