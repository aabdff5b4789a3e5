"""The training loop that the fusion and its ablations share."""

import copy
import logging
import random
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from groundwire.detectors.training.evaluate.metrics import best_f1
from groundwire.detectors.training.fit.dataset import CachedAnswer, Rows, balanced, batches, collate
from groundwire.detectors.training.progress import track
from groundwire.detectors.verdict.head import Standardize

_log = logging.getLogger(__name__)
_FROM_SCRATCH, _ADAPTING = (3000, 2.5e-3), (1000, 1e-3)  # the words in a batch, and the learning rate


class Labeller(nn.Module):
    """Gives each word logits [W, k], the first of which says that it is hallucinated."""

    def standardized(self, rows: Rows) -> list[tuple[Standardize, Tensor, float]]:
        """Each input to standardize: its layer, its values and the least deviation to divide by."""
        return []

    def loss(self, logits: Tensor, rows: Rows) -> Tensor:
        return word_loss(logits[:, 0], rows)


Fitted = TypeVar("Fitted", bound=Labeller)


def word_loss(logits: Tensor, rows: Rows) -> Tensor:
    return binary_cross_entropy_with_logits(logits, rows.wrong.float(), rows.emphasis * rows.counted)


def fit(
    model: Fitted,
    train: Sequence[CachedAnswer],
    validation: Sequence[CachedAnswer],
    epochs: int,
    device: torch.device,
    *,
    is_trained: bool = False,
) -> Fitted:
    """Returns the moving average of the weights, from the epoch with the best validation F1.

    A model that `is_trained` keeps the scale of its inputs, and takes smaller steps on smaller batches.
    """
    rng, train = random.Random(0), balanced(train)
    sample = collate(rng.sample(train, min(len(train), 300)), device)
    for layer, values, least in () if is_trained else model.standardized(sample):
        layer.fit(values, least)
    words, rate = _ADAPTING if is_trained else _FROM_SCRATCH
    model.to(device)
    schedule = [batches(train, words, rng) for _ in range(epochs)]
    steps = sum(map(len, schedule))
    optimizer = torch.optim.AdamW(model.parameters(), rate, weight_decay=0.1, fused=True)
    rates = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / 20, 1.1 - step / steps)
    )
    average = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(max(1 - 6 / steps, 0)))
    best, best_score = model, -1.0
    for epoch, epoch_batches in enumerate(schedule, 1):
        model.train()
        for batch in track(epoch_batches, f"Epoch {epoch} of {epochs}"):
            rows = collate(batch, device)
            optimizer.zero_grad()
            model.loss(model(rows, [answer.sentences for answer in batch]), rows).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            rates.step()
            average.update_parameters(model)
        score = _mean_f1(validation, predict(average.module, validation, device))
        _log.info("epoch %d: validation F1 %.3f", epoch, score)
        if score >= best_score:
            best, best_score = copy.deepcopy(average.module), score  # type: ignore[assignment]
    return best


@torch.inference_mode()
def predict(model: nn.Module, answers: Sequence[CachedAnswer], device: torch.device) -> list[np.ndarray]:
    model.eval()
    logits = []
    for first in range(0, len(answers), 64):
        batch = answers[first : first + 64]
        output = model(collate(batch, device), [answer.sentences for answer in batch]).cpu()
        logits += [part.numpy() for part in output.split([len(answer.judged) for answer in batch])]
    return logits


def _mean_f1(answers: Sequence[CachedAnswer], logits: Sequence[np.ndarray]) -> float:
    return float(np.mean([best_f1(*pair) for pair in words_by_task(answers, [x[:, 0] for x in logits])]))


def words_by_task(
    answers: Sequence[CachedAnswer], scores: Sequence[np.ndarray]
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each task, the labels and scores of its counted words."""
    tasks: dict[str, list[tuple[np.ndarray, np.ndarray]]] = {}
    for answer, own in zip(answers, scores, strict=True):
        counted = answer.rows.counted.numpy()
        tasks.setdefault(answer.example.task, []).append((answer.rows.wrong.numpy()[counted], own[counted]))
    return [
        (np.concatenate([w for w, _ in pairs]), np.concatenate([s for _, s in pairs]))
        for pairs in tasks.values()
    ]
