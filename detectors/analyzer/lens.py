"""Reads next-token odds from the analyzer's middle layer, so the layers above it need not run."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import rms_norm

from groundwire.detectors.features.surprisal import token_surprisal


def lens_input(states: Tensor) -> Tensor:
    normed = rms_norm(states.float(), states.shape[-1:])
    return torch.cat([normed, torch.ones_like(normed[:, :1])], -1)


class Lens:
    """A linear map from the read layer to the model's last, fitted by `training.lens`."""

    def __init__(self, model: Any, weight: Tensor, vocabulary: int) -> None:
        self._unembedding: Tensor = model.lm_head.weight
        self._weight = weight.to(self._unembedding.device, torch.float32)
        # BPE numbers its tokens by frequency, so the first ones hold most of the probability.
        self._common = self._unembedding[:vocabulary]

    def surprisal(self, states_before: Tensor, tokens: Tensor) -> Tensor:
        final = (lens_input(states_before) @ self._weight).to(self._common.dtype)
        chosen = (final * self._unembedding[tokens]).sum(-1)
        return token_surprisal((final @ self._common.T).float(), chosen.float())
