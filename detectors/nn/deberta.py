"""DeBERTa-v3's forward pass for short pairs, with its position projections computed once."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import gelu, scaled_dot_product_attention
from transformers.models.deberta_v2.modeling_deberta_v2 import make_log_bucket_position

from groundwire.detectors.nn.linear import fuse, has_int8

# Makes a layer from its name, weight and bias.
Linear = Callable[[str, Tensor, Tensor | None], Callable[[Tensor], Tensor]]
STATE_LAYER = -3  # the top two layers have given up their tokens' detail for the label


def runs_in_int8(name: str, device: torch.device) -> bool:
    """Training and serving must round the same layers."""
    return has_int8(device) and not name.startswith("head")


def _skewed(by_distance: Tensor, columns: int) -> Tensor:
    """Row i's columns from the (rows - 1 - i)-th on. It is a view, where a gather would copy."""
    rows, width = by_distance.shape[-2:]
    flat = by_distance.flatten(-2)[..., rows - 1 : rows - 1 + rows * (width - 1)]
    return torch.unflatten(flat, -1, (rows, width - 1))[..., :columns]


class _Layer:
    def __init__(self, number: int, layer: Any, positions: Tensor, linear: Linear) -> None:
        """`positions` has a row for each distance from a key to its query, rising from the least."""
        attention = layer.attention.self
        self.heads: int = attention.num_attention_heads
        self.scale = (3 * attention.attention_head_size) ** -0.5
        self.position_queries, self.position_keys = (
            (project(rows) * self.scale).unflatten(1, (self.heads, -1)).permute(1, 2, 0).contiguous()
            for project, rows in ((attention.query_proj, positions), (attention.key_proj, positions.flip(0)))
        )  # [H, D, distances]
        projections = fuse(attention.query_proj, attention.key_proj, attention.value_proj)
        self.query_key_value = linear(f"{number}.query_key_value", *projections)
        self.mix = linear(f"{number}.mix", *fuse(layer.attention.output.dense))
        self.widen = linear(f"{number}.widen", *fuse(layer.intermediate.dense))
        self.narrow = linear(f"{number}.narrow", *fuse(layer.output.dense))
        self.mix_norm, self.norm = layer.attention.output.LayerNorm, layer.output.LayerNorm

    def __call__(self, hidden: Tensor, padding: Tensor | None, keep: int) -> Tensor:
        """Returns the states of the last `keep` tokens."""
        batch, length, width = hidden.shape
        projected = self.query_key_value(hidden.flatten(0, 1)).view(batch, length, 3, self.heads, -1)
        queries, keys, values = projected.permute(2, 0, 3, 1, 4)
        queries, zero = queries[:, :, -keep:], self.position_keys.shape[-1] // 2
        to_keys = _skewed(queries @ self.position_keys[..., zero - length + 1 : zero + keep + 1], length)
        to_queries = _skewed(keys @ self.position_queries[..., zero - keep + 1 : zero + length + 1], keep)
        bias = to_keys + to_queries.mT
        if padding is not None:
            bias.masked_fill_(padding, -torch.inf)
        mixed = scaled_dot_product_attention(queries, keys, values, bias, scale=self.scale)
        rows = self.mix(mixed.transpose(1, 2).reshape(-1, width)).add_(hidden[:, -keep:].flatten(0, 1))
        rows = self.mix_norm(rows)
        output: Tensor = self.norm(self.narrow(gelu(self.widen(rows))).add_(rows))
        return output.view(batch, keep, width)


class Deberta:
    """Gives every token the label that the model learnt to give its first."""

    def __init__(self, model: Any, linear: Linear) -> None:
        """`model` is a transformers sequence classifier."""
        config = model.config
        if (
            config.model_type != "deberta-v2"
            or not config.share_att_key
            or config.position_biased_input
            or getattr(config, "conv_kernel_size", 0)
        ):
            raise ValueError(f"the entailment model must be a DeBERTa-v3, not {config.model_type}")
        encoder, span, reach = model.deberta.encoder, config.position_buckets, config.max_position_embeddings
        buckets = make_log_bucket_position(
            torch.arange(-reach, reach + 1), span, encoder.max_relative_positions
        )
        positions = encoder.get_rel_embedding()[(buckets.long() + span).clamp(0, 2 * span - 1)]
        self._embeddings = model.deberta.embeddings
        self._layers = [_Layer(n, layer, positions, linear) for n, layer in enumerate(encoder.layer)]
        self._pool = linear("head.pool", *fuse(model.pooler.dense))
        self._classify = linear("head.classify", *fuse(model.classifier))

    def __call__(self, tokens: Tensor, padding: Tensor | None, keep: int) -> tuple[Tensor, Tensor]:
        """Label logits [B, keep, 3] and states [B, keep, width] of the last tokens. Padding comes first."""
        hidden = states = self._embeddings(tokens)
        for layer in self._layers:
            hidden = layer(hidden, padding, keep if layer is self._layers[-1] else tokens.shape[1])
            if layer is self._layers[STATE_LAYER]:
                states = hidden
        logits = self._classify(gelu(self._pool(hidden.flatten(0, 1))))
        return logits.unflatten(0, (-1, keep)), states[:, -keep:]
