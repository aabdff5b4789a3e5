"""The trained head: every detector's features in, a logit for each word out."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from groundwire.detectors.bundle.bundle import Bundle
from groundwire.detectors.bundle.manifest import Widths
from groundwire.detectors.features.sentence import DOUBT, MEAN_CONTRADICTION, SENTENCE_FEATURES
from groundwire.detectors.features.surprisal import SURPRISAL_FEATURES
from groundwire.detectors.features.text import PLACE_COLUMNS, TEXT_FEATURES
from groundwire.detectors.verdict.bigru import UNITS, StreamingBiGru

_STATES, _SIGNALS, _ENTAILMENT, _FEATURES, _MIXED = 64, 32, 48, 64, 96
# The temporal paper has these, but a verdict must not depend on where its sentence stands.
_IGNORED = [*PLACE_COLUMNS, TEXT_FEATURES + SURPRISAL_FEATURES + MEAN_CONTRADICTION]


class Standardize(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("deviation", torch.ones(width))

    def fit(self, rows: Tensor, least_deviation: float) -> None:
        self.mean, self.deviation = rows.mean(0), rows.std(0, correction=0).clamp(min=least_deviation)

    def forward(self, rows: Tensor) -> Tensor:
        return (rows - self.mean) / self.deviation


def _layer(inputs: int, outputs: int, dropout: float = 0.1) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.GELU(), nn.Dropout(dropout))


class Fusion(nn.Module):
    ignored: Tensor

    def __init__(self, widths: Widths, trust: float) -> None:
        super().__init__()
        self._trust = trust
        features = TEXT_FEATURES + SURPRISAL_FEATURES + SENTENCE_FEATURES
        self.signal_scale, self.feature_scale = Standardize(widths.signals), Standardize(features)
        self.register_buffer(
            "ignored", torch.isin(torch.arange(features), torch.tensor(_IGNORED)), persistent=False
        )
        self.states = _layer(widths.states, _STATES, 0.3)
        self.signals = _layer(widths.signals, _SIGNALS)
        self.early = nn.Sequential(_layer(_STATES + _SIGNALS + TEXT_FEATURES, 48), nn.Linear(48, 1))
        self.entailment = _layer(widths.entailment, _ENTAILMENT, 0.2)
        self.features = _layer(features, _FEATURES)
        self.mix = _layer(_STATES + _SIGNALS + _ENTAILMENT + _FEATURES, _MIXED)
        self.temporal = StreamingBiGru(_MIXED)
        self.output = nn.Linear(2 * UNITS + _MIXED, 2)

    @classmethod
    def of(cls, bundle: Bundle) -> "Fusion":
        fusion = cls(bundle.manifest.widths, bundle.manifest.decision.trust)
        fusion.load_state_dict(bundle.tensors("fusion"))
        return fusion.eval().requires_grad_(False)

    def read_words(self, states: Tensor, signals: Tensor, text: Tensor) -> tuple[Tensor, Tensor]:
        """As words arrive: their analyzer features condensed, and the logit that alerts come from."""
        condensed = torch.cat([self.states(states), self.signals(self.signal_scale(signals))], -1)
        return condensed, self.early(torch.cat([condensed, self._placeless(text)], -1))[:, 0]

    def read_sentences(
        self,
        condensed: Tensor,
        entailment: Tensor,
        features: Tensor,
        sentences: Sequence[Sequence[int]],
        carried: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Logits [W, 2] of being hallucinated and, if so, contradicted; and the state to carry."""
        scaled = self.feature_scale(self._placeless(features))
        parts = [condensed, self.entailment(entailment), self.features(scaled)]
        words = self.mix(torch.cat(parts, -1))
        in_context, carried = self.temporal(words, sentences, carried)
        logits: Tensor = self.output(torch.cat([in_context, words], -1))
        # It only corrects the verifier. Learning the whole logit, it did worse than that on new domains.
        correction = logits[:, 0] * (1 if self.training else self._trust)
        doubt = features[:, TEXT_FEATURES + SURPRISAL_FEATURES + DOUBT]
        return torch.stack([doubt + correction, logits[:, 1]], -1), carried

    def _placeless(self, features: Tensor) -> Tensor:
        width = features.shape[1]
        return torch.where(self.ignored[:width], self.feature_scale.mean[:width], features)
