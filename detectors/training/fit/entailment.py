"""Teaches the NLI model to label each word, by training low-rank adapters in its upper layers."""

import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn.functional import cross_entropy

from groundwire.detectors.bundle.profiles import BaseModel
from groundwire.detectors.nn.loading import load_config
from groundwire.detectors.nn.processor import Processor
from groundwire.detectors.sentence.entailment import EntailmentModel
from groundwire.detectors.training.fit.adapters import Adapters
from groundwire.detectors.training.fit.lessons import Lesson
from groundwire.detectors.training.progress import track

_log = logging.getLogger(__name__)
_BATCH = 8
_UNIT_LEARNING_RATE = 0.02  # divided by the root of the model's width
_FROZEN_SHARE, _MOST_TRAINED_LAYERS = 1 / 3, 12
_TYPICAL_WORDS = 40
_STEPS_BETWEEN_SAVES = 100


def fit_entailment(
    base: BaseModel, lessons: Sequence[Lesson], checkpoint: Path, processor: Processor
) -> dict[str, Tensor]:
    """A stopped run goes on from `checkpoint`."""
    torch.manual_seed(0)
    config, device = load_config(base), processor.device
    layers = config.num_hidden_layers
    adapters = Adapters(max(int(_FROZEN_SHARE * layers), layers - _MOST_TRAINED_LAYERS), processor)
    peak_rate = _UNIT_LEARNING_RATE / config.hidden_size**0.5
    model = EntailmentModel(base, adapters.linear, processor)
    parameters = list(adapters.parameters.values())
    optimizer = torch.optim.AdamW(parameters, betas=(0.9, 0.98), weight_decay=0.01, fused=True)
    first = _resume(checkpoint, optimizer) if checkpoint.exists() else 0

    def gradients(part: Sequence[Lesson]) -> tuple[Tensor, ...]:
        queries, labels, weights = zip(*part, strict=True)
        losses = cross_entropy(model(queries)[0], torch.cat(labels).to(device), reduction="none")
        loss = losses @ torch.cat(weights).to(device) / (_BATCH * _TYPICAL_WORDS)
        return *torch.autograd.grad(loss, parameters), loss.detach()

    steps, recent = len(lessons) // _BATCH, 0.0
    with _one_thread_for_each_core() as pool:
        for step in track(range(first, steps), "Training the entailment model"):
            batch = lessons[step * _BATCH : (step + 1) * _BATCH]
            parts = [[lesson] for lesson in batch] if device.type == "cpu" else [batch]
            *summed, loss = (torch.stack(own).sum(0) for own in zip(*pool.map(gradients, parts), strict=True))
            for parameter, gradient in zip(parameters, summed, strict=True):
                parameter.grad = gradient
            torch.nn.utils.clip_grad_norm_(parameters, 1.0)
            optimizer.param_groups[0]["lr"] = peak_rate * min((step + 1) / 30, 1, 1.4 * (1 - step / steps))
            optimizer.step()
            recent += float(loss) / _STEPS_BETWEEN_SAVES
            if (step + 1) % _STEPS_BETWEEN_SAVES == 0:
                _save(checkpoint, optimizer, step + 1)
                _log.info("entailment step %d of %d: loss %.3f", step + 1, steps, recent)
                recent = 0.0
    checkpoint.unlink(missing_ok=True)
    return adapters.tensors()


@contextmanager
def _one_thread_for_each_core() -> Iterator[ThreadPoolExecutor]:
    """A pair is too small for cores to share well, and padding pairs into one batch is wasted work."""
    cores = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with ThreadPoolExecutor(cores, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            yield pool
    finally:
        torch.set_num_threads(cores)


def _save(path: Path, optimizer: torch.optim.Optimizer, step: int) -> None:
    tensors = {"step": torch.tensor(step)}
    for number, parameter in enumerate(optimizer.param_groups[0]["params"]):
        tensors |= {f"{number}.{name}": value for name, value in optimizer.state[parameter].items()}
        tensors[str(number)] = parameter.detach()
    save_file(tensors, path)


def _resume(path: Path, optimizer: torch.optim.Optimizer) -> int:
    tensors = load_file(path)
    for number, parameter in enumerate(optimizer.param_groups[0]["params"]):
        parameter.data.copy_(tensors[str(number)])
        for name in ("step", "exp_avg", "exp_avg_sq"):
            optimizer.state[parameter][name] = tensors[f"{number}.{name}"].to(parameter.device)
    return int(tensors["step"])
