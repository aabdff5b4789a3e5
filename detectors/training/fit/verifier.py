"""Teaches an NLI model to label each word. Only the sentence's side learns, so windows need no gradient."""

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from groundwire.detectors.bundle.profiles import Tier
from groundwire.detectors.nn.loading import load_config
from groundwire.detectors.nn.processor import Processor
from groundwire.detectors.sentence.verifier import VerifierModel
from groundwire.detectors.training.fit.adapters import Adapters
from groundwire.detectors.training.fit.lessons import Lesson, Syllabus
from groundwire.detectors.training.progress import track

_log = logging.getLogger(__name__)
_LESSONS_IN_STEP = 2
_UNIT_LEARNING_RATE = 0.025  # divided by the root of the model's width
_TYPICAL_WORDS, _TYPICAL_PARTS = 15, 12
_STEPS_BETWEEN_SAVES = 25


def fit_verifier(tier: Tier, syllabus: Syllabus, checkpoint: Path, processor: Processor) -> dict[str, Tensor]:
    """A stopped run goes on from `checkpoint`."""
    torch.manual_seed(0)
    config = load_config(tier.model)
    adapters, peak_rate = Adapters(config, processor), _UNIT_LEARNING_RATE / config.hidden_size**0.5
    model = VerifierModel(tier, adapters.linear, processor)
    parameters = list(adapters.parameters.values())
    optimizer = torch.optim.AdamW(parameters, betas=(0.9, 0.98), weight_decay=0.01, fused=True)
    first = _resume(checkpoint, optimizer) if checkpoint.exists() else 0

    def gradients(lesson: Lesson) -> tuple[Tensor, ...]:
        if not lesson:
            return *map(torch.zeros_like, parameters), torch.zeros((), device=processor.device)
        loss = _loss(lesson, word_logits(model, lesson, adapters.tuning())) / _LESSONS_IN_STEP
        return *torch.autograd.grad(loss, parameters, materialize_grads=True), loss.detach()

    steps, recent = len(syllabus) // _LESSONS_IN_STEP, 0.0
    with _one_thread_for_each_core() as pool:
        for step in track(range(first, steps), "Training the verifier"):
            lessons = [syllabus[step * _LESSONS_IN_STEP + number] for number in range(_LESSONS_IN_STEP)]
            *summed, loss = (
                torch.stack(own).sum(0) for own in zip(*pool.map(gradients, lessons), strict=True)
            )
            for parameter, gradient in zip(parameters, summed, strict=True):
                parameter.grad = gradient
            torch.nn.utils.clip_grad_norm_(parameters, 1.0)
            optimizer.param_groups[0]["lr"] = peak_rate * min((step + 1) / 20, 1, 1.6 * (1 - step / steps))
            optimizer.step()
            recent += float(loss) / _STEPS_BETWEEN_SAVES
            if (step + 1) % _STEPS_BETWEEN_SAVES == 0:
                _save(checkpoint, optimizer, step + 1)
                _log.info("verifier step %d of %d: loss %.3f", step + 1, steps, recent)
                recent = 0.0
    checkpoint.unlink(missing_ok=True)
    return {name: tensor.detach().half().cpu() for name, tensor in adapters.tuning().items()}


def word_logits(model: VerifierModel, lesson: Lesson, tuning: dict[str, Tensor]) -> list[Tensor]:
    """[W, 3] for each part."""
    queries = [model.input.encode(sentence.query) for part in lesson for sentence in part.sentences]
    texts = list(dict.fromkeys(window for query in queries for window in query.windows))
    windows = dict(zip(texts, model.read_windows(texts), strict=True)) if texts else {}
    verified = iter(model(queries, windows, tuning, shared=True))
    return [torch.cat([next(verified).logits for _ in part.sentences]) for part in lesson]


def _loss(lesson: Lesson, logits: list[Tensor]) -> Tensor:
    """Of each word, and of each part's worst word: that decides a flag, and is all that some labels tell."""
    losses = []
    for part, own in zip(lesson, logits, strict=True):
        _, *columns = zip(*part.sentences, strict=True)
        labels, weights, judged = (torch.cat(column).to(own.device) for column in columns)
        doubts = (own[:, 1:].logsumexp(-1) - own[:, 0])[labels > 0 if labels.any() else judged]
        worst = doubts @ doubts.detach().softmax(0)
        words = cross_entropy(own, labels, reduction="none") @ weights / _TYPICAL_WORDS
        losses.append(words + binary_cross_entropy_with_logits(worst, worst.new_tensor(float(part.wrong))))
    return torch.stack(losses).sum() / _TYPICAL_PARTS


@contextmanager
def _one_thread_for_each_core() -> Iterator[ThreadPoolExecutor]:
    """A lesson is too small for cores to share well, so each takes its own."""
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
    save_file(tensors, unfinished := path.with_suffix(".part"))
    unfinished.replace(path)


def _resume(path: Path, optimizer: torch.optim.Optimizer) -> int:
    tensors = load_file(path)
    for number, parameter in enumerate(optimizer.param_groups[0]["params"]):
        parameter.data.copy_(tensors[str(number)])
        for name in ("step", "exp_avg", "exp_avg_sq"):
            optimizer.state[parameter][name] = tensors[f"{number}.{name}"].to(parameter.device)
    return int(tensors["step"])
