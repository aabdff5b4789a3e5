"""Each method alone, as its paper defines it, trained and tuned on the same data as the fusion."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from groundwire.detectors.bundle.bundle import Bundle
from groundwire.detectors.features.sentence import NLI_FEATURES, PAPER_NLI_FEATURES
from groundwire.detectors.features.surprisal import SURPRISAL_FEATURES
from groundwire.detectors.features.text import TEXT_FEATURES
from groundwire.detectors.training.evaluate.metrics import Prediction
from groundwire.detectors.training.fit.dataset import CachedAnswer, Rows
from groundwire.detectors.training.fit.head import FusionLabeller
from groundwire.detectors.training.fit.labeller import Labeller, fit, predict
from groundwire.detectors.training.fit.tuning import STAYS, UNSMOOTHED, choose_decision, decide
from groundwire.detectors.verdict.bigru import UNITS, StreamingBiGru
from groundwire.detectors.verdict.head import Fusion, Standardize

_PAPER_FEATURES = TEXT_FEATURES + SURPRISAL_FEATURES + PAPER_NLI_FEATURES
_MASKED = (
    TEXT_FEATURES + SURPRISAL_FEATURES + NLI_FEATURES
)  # the aligner's first column; its confidence follows
_EPOCHS = 2


class _Cortex(Labeller):
    """An MLP on `[dh; c]`, or on `dh` alone."""

    def __init__(self, width: int, parts: int) -> None:
        super().__init__()
        self._columns = slice(width, (1 + parts) * width)
        self.layers = nn.Sequential(nn.Linear(parts * width, 64), nn.GELU(), nn.Linear(64, 1))

    def forward(self, rows: Rows, sentences: Sequence[Sequence[int]]) -> Tensor:
        logits: Tensor = self.layers(rows.states[:, self._columns])
        return logits


class _Temporal(Labeller):
    """The 33 features, into the BiGRU or a logistic regression."""

    def __init__(self, recurrent: bool) -> None:
        super().__init__()
        self.scale = Standardize(_PAPER_FEATURES)
        self.temporal = StreamingBiGru(_PAPER_FEATURES) if recurrent else None
        self.output = nn.Linear(2 * UNITS if recurrent else _PAPER_FEATURES, 1)

    def standardized(self, rows: Rows) -> list[tuple[Standardize, Tensor, float]]:
        return [(self.scale, rows.features[:, :_PAPER_FEATURES], 0.01)]

    def forward(self, rows: Rows, sentences: Sequence[Sequence[int]]) -> Tensor:
        words = self.scale(rows.features[:, :_PAPER_FEATURES])
        logits: Tensor = self.output(self.temporal(words, sentences)[0] if self.temporal else words)
        return logits


class _AlignerAlone(Labeller):
    """A word is hallucinated when its best cosine is low. Words that are never masked count as recovered."""

    def forward(self, rows: Rows, sentences: Sequence[Sequence[int]]) -> Tensor:
        masked, confidence = rows.features[:, _MASKED : _MASKED + 2].T
        return (-10 * torch.where(masked > 0, confidence, confidence.new_tensor(0.7)))[:, None]


def ablate(
    bundle: Bundle,
    train: Sequence[CachedAnswer],
    validation: Sequence[CachedAnswer],
    test: Sequence[CachedAnswer],
    device: torch.device,
) -> Iterator[tuple[str, list[Prediction]]]:
    """Every row takes the threshold with the best validation F1, with no limit on false alarms."""

    def trained(model: Labeller) -> Labeller:
        torch.manual_seed(0)
        return fit(model, train, validation, _EPOCHS, device)

    def rows(
        model: Labeller, *variants: tuple[str, Sequence[float]]
    ) -> Iterator[tuple[str, list[Prediction]]]:
        tuning, testing = (_logits(model, answers, device) for answers in (validation, test))
        for name, stays in variants:
            yield name, decide(test, testing, choose_decision(validation, tuning, 1.0, stays))

    width = bundle.manifest.widths.states // 3
    fused = FusionLabeller(Fusion.of(bundle).to(device))
    yield from rows(trained(_Cortex(width, 2)), ("CORTEX", STAYS), ("CORTEX, no smoothing", UNSMOOTHED))
    yield from rows(trained(_Cortex(width, 1)), ("CORTEX, no residual", STAYS))
    yield from rows(_AlignerAlone(), ("Aligner", UNSMOOTHED))
    yield from rows(trained(_Temporal(recurrent=False)), ("33 features, logistic regression", UNSMOOTHED))
    yield from rows(trained(_Temporal(recurrent=True)), ("33 features, BiGRU", UNSMOOTHED))
    yield from rows(fused, ("All fused", STAYS), ("All fused, no smoothing", UNSMOOTHED))


def _logits(model: Labeller, answers: Sequence[CachedAnswer], device: torch.device) -> list[np.ndarray]:
    return [own[:, 0] for own in predict(model, answers, device)]
