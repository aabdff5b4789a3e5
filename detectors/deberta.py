"""DeBERTa-v3's forward pass for short pairs, with its position projections computed once."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, scaled_dot_product_attention
from transformers.models.deberta_v2.modeling_deberta_v2 import make_log_bucket_position

Linear = Callable[[Sequence[nn.Linear]], Callable[[Tensor], Tensor]]
STATE_LAYER = -3  # the top two layers have given up their tokens' detail for the sentence's label


class _Layer:
    def __init__(self, layer: Any, positions: Tensor, linear: Linear) -> None:
        attention = layer.attention.self
        self.heads: int = attention.num_attention_heads
        self.scale = (3 * attention.attention_head_size) ** -0.5
        self.query_key_value = linear([attention.query_proj, attention.key_proj, attention.value_proj])
        self.position_queries, self.position_keys = (
            (project(positions) * self.scale).unflatten(1, (self.heads, -1)).permute(1, 2, 0).contiguous()
            for project in (attention.query_proj, attention.key_proj)
        )  # [H, D, buckets]
        self.mix, self.mix_norm = linear([layer.attention.output.dense]), layer.attention.output.LayerNorm
        self.widen = linear([layer.intermediate.dense])
        self.narrow, self.norm = linear([layer.output.dense]), layer.output.LayerNorm

    def __call__(
        self, hidden: Tensor, buckets: Tensor, used: slice, padding: Tensor | None, keep: int
    ) -> Tensor:
        """Returns the states of the first `keep` tokens. `buckets[i, j]` is the distance from j to i."""
        batch, length, width = hidden.shape
        projected = self.query_key_value(hidden.flatten(0, 1)).view(batch, length, 3, self.heads, -1)
        queries, keys, values = projected.permute(2, 0, 3, 1, 4)
        queries, buckets = queries[:, :, :keep], buckets[:keep].expand(batch, self.heads, -1, -1)
        bias = (queries @ self.position_keys[..., used]).gather(-1, buckets)
        bias += (keys @ self.position_queries[..., used]).gather(-1, buckets.mT).mT
        if padding is not None:
            bias.masked_fill_(padding, -torch.inf)
        mixed = scaled_dot_product_attention(queries, keys, values, bias, scale=self.scale)
        rows = self.mix_norm(
            self.mix(mixed.transpose(1, 2).reshape(-1, width)).add_(hidden[:, :keep].flatten(0, 1))
        )
        output: Tensor = self.norm(self.narrow(gelu(self.widen(rows))).add_(rows))
        return output.view(batch, keep, width)


class Deberta:
    def __init__(self, model: Any, linear: Linear) -> None:
        """`model` is a transformers sequence classifier."""
        config = model.config
        if (
            config.model_type != "deberta-v2"
            or not config.share_att_key
            or getattr(config, "conv_kernel_size", 0)
        ):
            raise ValueError(f"the entailment model must be a DeBERTa-v3, not {config.model_type}")
        encoder = model.deberta.encoder
        self._embeddings, self._pooler, self._classifier = (
            model.deberta.embeddings,
            model.pooler,
            model.classifier,
        )
        self._layers = [_Layer(layer, encoder.get_rel_embedding(), linear) for layer in encoder.layer]
        places = torch.arange(config.max_position_embeddings)
        span = config.position_buckets
        distances = make_log_bucket_position(places[:, None] - places, span, encoder.max_relative_positions)
        self._buckets = (distances.long() + span).clamp(0, 2 * span - 1)

    def __call__(self, tokens: Tensor, padding: Tensor | None) -> tuple[Tensor, Tensor]:
        """The label logits [B, 3] and the token states [B, T, width]."""
        length = tokens.shape[1]
        buckets = self._buckets[:length, :length]
        used = slice(int(buckets[0, -1]), int(buckets[-1, 0]) + 1)
        buckets = (buckets - used.start).to(tokens.device)
        hidden = states = self._embeddings(tokens)
        for layer in self._layers:
            hidden = layer(hidden, buckets, used, padding, 1 if layer is self._layers[-1] else length)
            if layer is self._layers[STATE_LAYER]:
                states = hidden
        return self._classifier(self._pooler(hidden)), states
