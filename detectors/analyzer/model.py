"""One packed forward pass of a Llama-family model, for every stream and both CORTEX passes."""

import shutil
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import rms_norm, silu

from groundwire.detectors.analyzer.attention import Run, group_runs
from groundwire.detectors.analyzer.cache import SlotPool
from groundwire.detectors.nn.linear import PackedLinear, fuse

LLAMA_FAMILY = ("llama", "mistral", "qwen2")


class TokenStates(NamedTuple):
    """One row for each answer token."""

    sourced: Tensor  # h, after the sources
    delta: Tensor  # dh
    residual: Tensor  # c
    look_back: Tensor  # each head's share of attention on the sources, for every layer


class _Layer:
    """What comes before and after attention. Both parts see only a count of rows, so they compile once."""

    def __init__(self, layer: Any, config: Any) -> None:
        attention, mlp = layer.self_attn, layer.mlp
        self._heads: int = config.num_attention_heads
        self._key_heads: int = config.num_key_value_heads
        self._depth: int = attention.head_dim
        self._epsilon: float = config.rms_norm_eps
        weight, bias = fuse(attention.q_proj, attention.k_proj, attention.v_proj)
        self._query_key_value = PackedLinear(weight * layer.input_layernorm.weight, bias)
        self._output = PackedLinear(*fuse(attention.o_proj))
        weight, bias = fuse(mlp.gate_proj, mlp.up_proj)
        self._gate_up = PackedLinear(weight * layer.post_attention_layernorm.weight, bias)
        self._down = PackedLinear(*fuse(mlp.down_proj))

    def project(self, hidden: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
        """The scaled queries [T, H, D], and the keys and values [2K, T, D]."""
        heads = self._query_key_value(self._norm(hidden)).unflatten(1, (-1, self._depth))
        turned = heads[:, : self._heads + self._key_heads]
        first, second = turned.chunk(2, -1)
        swapped = torch.cat([-second, first], -1)
        turned.mul_(cos).addcmul_(swapped, sin)
        return heads[:, : self._heads].div(self._depth**0.5), heads[:, self._heads :].transpose(0, 1)

    def finish(self, hidden: Tensor, attended: Tensor) -> Tensor:
        hidden = self._output(attended).add_(hidden)
        gate, up = self._gate_up(self._norm(hidden)).chunk(2, -1)
        return self._down(silu(gate).mul_(up)).add_(hidden)

    def _norm(self, hidden: Tensor) -> Tensor:
        return rms_norm(
            hidden, hidden.shape[1:], eps=self._epsilon
        )  # its gain is folded into the next product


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
        self._depth: int = body.layers[0].self_attn.head_dim
        self._embeddings: Tensor = body.embed_tokens.weight
        self._rotary = body.rotary_emb
        self._layers = [_Layer(layer, config) for layer in body.layers]
        self.look_back_width = len(self._layers) * self._heads
        shape = len(self._layers), config.num_key_value_heads, self._depth
        self.pool = SlotPool(shape, self.width, cache_bytes, self._embeddings)
        self._project, self._finish = _Layer.project, _Layer.finish
        # Triton needs a C compiler. On a CPU the products are nearly all of the time.
        if self._embeddings.is_cuda and shutil.which("gcc"):
            self.compile()

    def compile(self, backend: Any = "inductor") -> None:
        self._project = torch.compile(_Layer.project, dynamic=True, backend=backend)
        self._finish = torch.compile(_Layer.finish, dynamic=True, backend=backend)

    def forward(self, sourced: Sequence[Run], bare: Sequence[Run], prompts: Sequence[Run]) -> TokenStates:
        """`sourced` and `bare` hold the same answer tokens. Prompt tokens only fill the cache."""
        runs = [*sourced, *bare, *prompts]
        answers = sum(len(run.tokens) for run in sourced)
        tokens, positions, slots = self._pack(runs)
        watched = group_runs(sourced, 0, self.pool, self._heads)
        unwatched = group_runs(bare, answers, self.pool, self._heads)
        reading = group_runs(prompts, 2 * answers, self.pool, self._heads)
        hidden = self._embeddings[tokens]
        cos, sin = (part[0, :, None] for part in self._rotary(hidden, positions[None]))
        look_back = hidden.new_empty(len(self._layers), answers, self._heads)
        weights = {}
        # A single row would be compiled apart, while every stream waits.
        project, finish = (
            (self._project, self._finish) if len(tokens) > 1 else (_Layer.project, _Layer.finish)
        )
        for number, layer in enumerate(self._layers):
            queries, keys_values = project(layer, hidden, cos, sin)
            self.pool.keys_values[number].index_copy_(1, slots, keys_values)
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
            hidden = finish(layer, hidden, mixed)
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
