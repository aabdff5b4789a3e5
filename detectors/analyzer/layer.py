"""One layer of a Llama-family model, less its attention."""

import torch
from torch import Tensor
from torch.nn.functional import silu

from groundwire.detectors.nn.linear import Linear, frozen_linear
from groundwire.detectors.nn.loading import Checkpoint
from groundwire.detectors.nn.processor import Processor


class Layer:
    """Both parts see only a count of rows, so they compile once. The residual stream stays in fp32."""

    def __init__(self, weights: Checkpoint, number: int, depth: int, processor: Processor) -> None:
        def linear(*names: str, after_norm: str = "") -> Linear:
            weight, bias = weights.layer(*(f"layers.{number}.{name}_proj" for name in names))
            if after_norm:
                weight *= weights[f"layers.{number}.{after_norm}_layernorm.weight"]
            return frozen_linear(weight, bias, processor, int8=processor.analyzer_int8)

        config = weights.config
        self._heads: int = config.num_attention_heads
        self._key_heads: int = config.num_key_value_heads
        self._epsilon: float = config.rms_norm_eps
        self._depth, self._cached = depth, processor.cached
        self._query_key_value = linear("self_attn.q", "self_attn.k", "self_attn.v", after_norm="input")
        self._output = linear("self_attn.o")
        self._gate_up = linear("mlp.gate", "mlp.up", after_norm="post_attention")
        self._down = linear("mlp.down")

    def project(self, hidden: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
        """The queries [K, T, G, D], and the keys and values [2K, T, D].

        `cos` and `sin` [T, H + 2K, D] turn the queries and keys, scale the queries, and leave the values.
        """
        heads = self._query_key_value(self._norm(hidden)).unflatten(1, (-1, self._depth)).float()
        heads = (heads * cos).addcmul_(heads.roll(self._depth // 2, -1), sin).to(self._cached)
        queries = heads[:, : self._heads].unflatten(1, (self._key_heads, -1)).transpose(0, 1).contiguous()
        return queries, heads[:, self._heads :].transpose(0, 1)

    def finish(self, hidden: Tensor, mixed: Tensor) -> Tensor:
        hidden = hidden + self._output(mixed.transpose(0, 1).flatten(1))
        gate, up = self._gate_up(self._norm(hidden)).chunk(2, -1)
        return hidden.add_(self._down(silu(gate).mul_(up)))

    def _norm(self, hidden: Tensor) -> Tensor:
        """Its gain is folded into the next product."""
        lengths: Tensor = torch.linalg.vector_norm(hidden, dim=-1, keepdim=True)
        return hidden * lengths.square_().div_(hidden.shape[1]).add_(self._epsilon).rsqrt_()
