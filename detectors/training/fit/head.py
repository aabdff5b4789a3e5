"""The fusion as something to train."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from groundwire.detectors.features.text import TEXT_FEATURES
from groundwire.detectors.training.fit.dataset import Rows
from groundwire.detectors.training.fit.labeller import Labeller, word_loss
from groundwire.detectors.verdict.head import Fusion, Standardize

WRONG, CONTRADICTED, EARLY = range(3)
_HIDDEN_STATES_SHARE = 0.33


class FusionLabeller(Labeller):
    def __init__(self, fusion: Fusion) -> None:
        super().__init__()
        self.fusion = fusion

    def standardized(self, rows: Rows) -> list[tuple[Standardize, Tensor, float]]:
        return [
            (self.fusion.signal_scale, rows.signals, 0.02),
            (self.fusion.feature_scale, rows.features, 0.2),
        ]

    def forward(self, rows: Rows, sentences: Sequence[Sequence[int]]) -> Tensor:
        if self.training:
            # States can memorize an answer. Hiding some answers' makes the other signals carry weight.
            lengths = torch.tensor([sum(own) for own in sentences], device=rows.states.device)
            for states in (rows.states, rows.entailment):
                shown = torch.rand(len(lengths), device=states.device) > _HIDDEN_STATES_SHARE
                states.mul_(shown.repeat_interleave(lengths)[:, None])
        condensed, early = self.fusion.read_words(rows.states, rows.signals, rows.features[:, :TEXT_FEATURES])
        logits, _ = self.fusion.read_sentences(condensed, rows.entailment, rows.features, sentences)
        return torch.cat([logits, early[:, None]], -1)

    def loss(self, logits: Tensor, rows: Rows) -> Tensor:
        weights = rows.wrong * rows.counted * rows.emphasis / 2
        kind = binary_cross_entropy_with_logits(logits[:, CONTRADICTED], rows.contradicted.float(), weights)
        return word_loss(logits[:, WRONG], rows) + 0.3 * word_loss(logits[:, EARLY], rows) + 0.5 * kind
