"""DeBERTa-v3's forward pass for short pairs, with its position projections computed once."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import gelu, layer_norm

from groundwire.detectors.nn.linear import Linear, frozen_linear
from groundwire.detectors.nn.loading import Checkpoint
from groundwire.detectors.nn.processor import Processor

# Makes a layer from its name, weight and bias.
MakeLinear = Callable[[str, Tensor, Tensor | None], Linear]
STATE_LAYER = -3  # the top two layers have given up their tokens' detail for the label


def runs_in_int8(name: str, processor: Processor) -> bool:
    """Training and serving must round the same layers."""
    return processor.entailment_int8 and not name.startswith("head")


def _skewed(by_distance: Tensor, columns: int) -> Tensor:
    """Row i's columns from the (rows - 1 - i)-th on. It is a view, where a gather would copy."""
    rows, width = by_distance.shape[-2:]
    flat = by_distance.flatten(-2)[..., rows - 1 : rows - 1 + rows * (width - 1)]
    return torch.unflatten(flat, -1, (rows, width - 1))[..., :columns]


def _position_rows(config: Any) -> Tensor:
    """For each distance, from the least, its row of the relative embeddings. Far ones share rows."""
    span, reach = config.position_buckets, config.max_position_embeddings
    farthest = config.max_relative_positions if config.max_relative_positions > 0 else reach
    distances, near = torch.arange(-reach, reach + 1), span // 2
    far = (distances.abs().clamp(min=near) / near).log() / math.log((farthest - 1) / near) * (near - 1)
    buckets = torch.where(distances.abs() <= near, distances, (far.ceil().long() + near) * distances.sign())
    return torch.clamp(buckets + span, 0, 2 * span - 1)


class _Norm:
    def __init__(self, weights: Checkpoint, name: str, device: torch.device) -> None:
        self._gain, self._bias = (
            weights[f"{name}.LayerNorm.{part}"].to(device) for part in ("weight", "bias")
        )
        self._epsilon: float = weights.config.layer_norm_eps

    def __call__(self, rows: Tensor) -> Tensor:
        return layer_norm(rows.float(), self._gain.shape, self._gain, self._bias, self._epsilon)


class _Layer:
    def __init__(
        self, weights: Checkpoint, number: int, positions: Tensor, processor: Processor, linear: MakeLinear
    ) -> None:
        name, device = f"encoder.layer.{number}", processor.device
        self._heads: int = weights.config.num_attention_heads
        weight, bias = weights.layer(
            *(f"{name}.attention.self.{part}_proj" for part in ("query", "key", "value"))
        )
        assert bias is not None
        width = len(weight) // 3
        self._scale = (3 * width / self._heads) ** -0.5
        projected = (
            frozen_linear(weight[: 2 * width], bias[: 2 * width], Processor())(positions) * self._scale
        )
        queries, keys = projected.to(device, processor.floats).T.unflatten(0, (2, self._heads, -1))
        rows = _position_rows(weights.config).to(device)
        self._position_queries, self._position_keys = (
            queries[..., rows],
            keys[..., rows.flip(0)],
        )  # [H, D, distances]
        self._query_key_value = linear(f"{number}.query_key_value", weight, bias)
        self._mix = linear(f"{number}.mix", *weights.layer(f"{name}.attention.output.dense"))
        self._widen = linear(f"{number}.widen", *weights.layer(f"{name}.intermediate.dense"))
        self._narrow = linear(f"{number}.narrow", *weights.layer(f"{name}.output.dense"))
        self._mix_norm = _Norm(weights, f"{name}.attention.output", device)
        self._norm = _Norm(weights, f"{name}.output", device)

    def __call__(self, hidden: Tensor, padding: Tensor, keep: int) -> Tensor:
        """Returns the states of the last `keep` tokens."""
        batch, length, width = hidden.shape
        projected = self._query_key_value(hidden.flatten(0, 1)).view(batch, length, 3, self._heads, -1)
        queries, keys, values = projected.permute(2, 0, 3, 1, 4).to(
            self._position_keys.dtype, memory_format=torch.contiguous_format
        )
        queries, zero = queries[:, :, -keep:], self._position_keys.shape[-1] // 2
        to_keys = _skewed(queries @ self._position_keys[..., zero - length + 1 : zero + keep + 1], length)
        to_queries = _skewed(keys @ self._position_queries[..., zero - keep + 1 : zero + length + 1], keep)
        # A transposed copy is fast, and a transposed sum is not.
        scores = to_queries.mT.contiguous().add_(to_keys).add_((queries * self._scale) @ keys.mT)
        scores[..., : padding.shape[-1]].masked_fill_(padding, -torch.inf)
        mixed = (scores.softmax(-1) @ values).transpose(1, 2).reshape(-1, width)
        rows = self._mix_norm(hidden[:, -keep:].flatten(0, 1) + self._mix(mixed))
        return self._norm(rows + self._narrow(gelu(self._widen(rows)))).view(batch, keep, width)


class Deberta:
    """Gives every token the label that the model learnt to give its first."""

    def __init__(self, weights: Checkpoint, processor: Processor, linear: MakeLinear) -> None:
        """`weights` are a sequence classifier's."""
        config = weights.config
        if (
            config.model_type != "deberta-v2"
            or not config.share_att_key
            or config.position_biased_input
            or config.type_vocab_size
            or getattr(config, "conv_kernel_size", 0)
        ):
            raise ValueError(f"the entailment model must be a DeBERTa-v3, not {config.model_type}")
        positions = weights["encoder.rel_embeddings.weight"]
        if "encoder.LayerNorm.weight" in weights:
            positions = _Norm(weights, "encoder", positions.device)(positions)
        self._embeddings = weights.table("embeddings.word_embeddings.weight", processor)
        self._norm = _Norm(weights, "embeddings", processor.device)
        self._layers = [
            _Layer(weights, number, positions, processor, linear)
            for number in range(config.num_hidden_layers)
        ]
        self._pool = linear("head.pool", *weights.layer("pooler.dense"))
        self._classify = linear("head.classify", *weights.layer("classifier"))

    def __call__(self, tokens: Tensor, padding: Tensor, keep: int) -> tuple[Tensor, Tensor]:
        """Label logits [B, keep, 3] and states [B, keep, width] of the last tokens.

        Padding comes first. `padding` [B, 1, 1, P] marks it among the first P tokens.
        """
        hidden = states = self._norm(self._embeddings[tokens])
        for layer in self._layers:
            hidden = layer(hidden, padding, keep if layer is self._layers[-1] else tokens.shape[1])
            if layer is self._layers[STATE_LAYER]:
                states = hidden
        logits = self._classify(gelu(self._pool(hidden.flatten(0, 1))))
        return logits.unflatten(0, (-1, keep)), states[:, -keep:]
