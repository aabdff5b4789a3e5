"""One packed forward pass of a Llama-family model, for every stream and both CORTEX passes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import rms_norm, silu

from groundwire.detectors.analyzer.attention import Run, group_runs
from groundwire.detectors.analyzer.cache import SlotPool
from groundwire.detectors.linear import FusedLinear

LLAMA_FAMILY = ("llama", "mistral", "qwen2")


class TokenStates(NamedTuple):
    """One row for each answer token."""

    sourced: Tensor  # h, after the sources
    delta: Tensor  # dh
    residual: Tensor  # c
    look_back: Tensor  # each head's share of attention on the sources, for every layer


class _Layer:
    def __init__(self, layer: Any) -> None:
        attention, mlp = layer.self_attn, layer.mlp
        projections = [attention.q_proj, attention.k_proj, attention.v_proj]
        self.query_key_value = FusedLinear(projections, layer.input_layernorm.weight)
        self.output = FusedLinear([attention.o_proj])
        self.gate_up = FusedLinear([mlp.gate_proj, mlp.up_proj], layer.post_attention_layernorm.weight)
        self.down = FusedLinear([mlp.down_proj])


class PackedModel:
    def __init__(self, model: Any, cache_bytes: int) -> None:
        """`model` is a transformers causal LM, already cut to the layers that are read."""
        config, body = model.config, model.base_model
        if config.model_type not in LLAMA_FAMILY:
            raise ValueError(
                f"the analyzer must be one of {', '.join(LLAMA_FAMILY)}, not {config.model_type}"
            )
        self.width: int = config.hidden_size
        self._heads: int = config.num_attention_heads
        self._key_heads: int = config.num_key_value_heads
        self._depth: int = body.layers[0].self_attn.head_dim
        self._epsilon: float = config.rms_norm_eps
        self._embeddings: Tensor = body.embed_tokens.weight
        self._rotary = body.rotary_emb
        self._layers = [_Layer(layer) for layer in body.layers]
        self.look_back_width = len(self._layers) * self._heads
        shape = len(self._layers), self._key_heads, self._depth
        self.pool = SlotPool(shape, self.width, cache_bytes, self._embeddings)

    def forward(self, sourced: Sequence[Run], bare: Sequence[Run], prompts: Sequence[Run]) -> TokenStates:
        """`sourced` and `bare` hold the same answer tokens. Prompt tokens only fill the cache."""
        runs = [*sourced, *bare, *prompts]
        answers = sum(len(run.tokens) for run in sourced)
        tokens, positions, slots = self._pack(runs)
        watched = group_runs(sourced, 0, self.pool, self._heads)
        unwatched = group_runs(bare, answers, self.pool, self._heads)
        reading = group_runs(prompts, 2 * answers, self.pool, self._heads)
        hidden = self._embeddings[tokens]
        rotation = [part[0, :, None] for part in self._rotary(hidden, positions[None])]
        look_back = hidden.new_empty(len(self._layers), answers, self._heads)
        weights = {}
        for number, layer in enumerate(self._layers):
            queries = self._fill_cache(number, layer.query_key_value(self._norm(hidden)), slots, *rotation)
            if layer is self._layers[-1]:  # nothing reads the last layer's output for prompt tokens
                hidden, reading = hidden[: 2 * answers], []
                if not answers:
                    break
            mixed = hidden.new_empty(len(hidden), self._heads * self._depth)
            for group in watched:
                mixed[group.rows], look_back[number, group.rows], weights[group] = group.attend_openly(
                    number, queries
                )
            for group in unwatched + reading:
                mixed[group.rows] = group.attend(number, queries)
            hidden += layer.output(mixed)
            gate, up = layer.gate_up(self._norm(hidden)).chunk(2, -1)
            hidden += layer.down(silu(gate).mul_(up))
        self.pool.states[slots[: 2 * answers]] = hidden
        delta = hidden[:answers] - hidden[answers:]
        residual = delta.clone()
        for group in watched:
            residual[group.rows] -= group.inherited_deltas(weights[group])
        return TokenStates(hidden[:answers], delta, residual, look_back.transpose(0, 1).flatten(1))

    def _pack(self, runs: Sequence[Run]) -> Tensor:
        """[3, T]: the token, position and cache slot of each row."""
        columns = [
            (
                run.tokens,
                np.arange(len(run.slots) - len(run.tokens), len(run.slots)),
                run.slots[-len(run.tokens) :],
            )
            for run in runs
        ]
        return torch.from_numpy(np.hstack([np.array(column) for column in columns])).to(
            self._embeddings.device
        )

    def _norm(self, hidden: Tensor) -> Tensor:
        return rms_norm(hidden, (self.width,), eps=self._epsilon)  # its gain is folded into the next layer

    def _fill_cache(self, layer: int, projected: Tensor, slots: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        """Stores the keys and values, and returns the scaled queries [T, H, D]."""
        heads = projected.view(len(projected), -1, self._depth)
        turned = heads[:, : self._heads + self._key_heads]
        first, second = turned.chunk(2, -1)
        swapped = torch.cat([-second, first], -1)
        turned.mul_(cos).addcmul_(swapped, sin)
        self.pool.keys_values[layer].index_copy_(1, slots, heads[:, self._heads :].transpose(0, 1))
        return heads[:, : self._heads].div(self._depth**0.5)
