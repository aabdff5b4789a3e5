"""Reads next-token odds from the analyzer's middle layer, so the layers above it need not run."""

import torch
from torch import Tensor
from torch.nn.functional import rms_norm

from groundwire.detectors.features.surprisal import token_surprisal
from groundwire.detectors.nn.linear import frozen_linear
from groundwire.detectors.nn.processor import Processor

# Each row has a logit for every common token. On a CPU, few rows stay in the processor's cache.
_ROWS = {"cpu": 32, "cuda": 1024}


def lens_input(states: Tensor) -> Tensor:
    normed = rms_norm(states.float(), states.shape[-1:])
    return torch.cat([normed, torch.ones_like(normed[:, :1])], -1)


class Lens:
    """A linear map from the read layer to the model's last, fitted by `training.fit.lens`."""

    def __init__(self, unembedding: Tensor, weight: Tensor, vocabulary: int, processor: Processor) -> None:
        self._unembedding, self._rows = unembedding, _ROWS[processor.device.type]
        self._to_final = frozen_linear(weight.T, None, processor._replace(floats=torch.float32))
        # BPE numbers its tokens by frequency, so the first ones hold most of the probability.
        self._to_common = frozen_linear(unembedding[:vocabulary], None, processor)

    def surprisal(self, states_before: Tensor, tokens: Tensor) -> Tensor:
        final = self._to_final(lens_input(states_before))
        chosen = (final * self._unembedding[tokens]).sum(-1)
        parts = zip(final.split(self._rows), chosen.split(self._rows), strict=True)
        return torch.cat([token_surprisal(self._to_common(rows).float(), own) for rows, own in parts])
