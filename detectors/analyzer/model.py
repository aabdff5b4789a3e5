"""One packed forward pass of a Llama-family model, for every stream and both CORTEX passes."""

import logging
import shutil
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

from groundwire.detectors.analyzer.attention import Run, TiledAttention
from groundwire.detectors.analyzer.cache import SlotPool
from groundwire.detectors.analyzer.layer import Layer
from groundwire.detectors.analyzer.residual import AnswerRun, inherited_deltas
from groundwire.detectors.nn.loading import Checkpoint
from groundwire.detectors.nn.processor import Processor

LLAMA_FAMILY = ("llama", "mistral", "qwen2")
_log = logging.getLogger(__name__)
_Attention = Callable[[Sequence[Run], int, Processor], Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]]


class TokenStates(NamedTuple):
    """One row for each answer token."""

    sourced: Tensor  # h, after the sources
    delta: Tensor  # dh
    residual: Tensor  # c
    look_back: Tensor  # each head's share of attention on the sources, for every layer


class _Rotary:
    def __init__(self, config: Any, depth: int, device: torch.device) -> None:
        rope = config.rope_parameters
        if rope["rope_type"] == "default":
            rates, gain = 1 / rope["rope_theta"] ** (torch.arange(0, depth, 2) / depth), 1.0
        else:
            rates, gain = ROPE_INIT_FUNCTIONS[rope["rope_type"]](config)
        heads, key_heads = config.num_attention_heads, config.num_key_value_heads
        # The first half turns the other way, which is the minus sign of `rotate_half`.
        self._rates = torch.cat([-rates, rates]).to(device)
        gains = [gain / depth**0.5] * heads + [gain] * key_heads + [0.0] * key_heads
        self._gains = torch.tensor(gains, device=device)[:, None]

    def __call__(self, positions: Tensor) -> tuple[Tensor, Tensor]:
        """What `Layer.project` takes."""
        angles = (positions[:, None] * self._rates)[:, None]
        return torch.where(self._gains > 0, angles.cos() * self._gains, 1), angles.sin() * self._gains


class PackedModel:
    def __init__(self, weights: Checkpoint, processor: Processor) -> None:
        config = weights.config
        if config.model_type not in LLAMA_FAMILY:
            raise ValueError(
                f"the analyzer must be one of {', '.join(LLAMA_FAMILY)}, not {config.model_type}"
            )
        self.width: int = config.hidden_size
        heads, key_heads = config.num_attention_heads, config.num_key_value_heads
        depth = getattr(config, "head_dim", None) or self.width // heads
        self.cache_shape = config.num_hidden_layers, key_heads, depth
        self.look_back_width: int = config.num_hidden_layers * heads
        # The floats that one row of a step holds at the most, with room for the allocator's own waste.
        self.row_floats: int = 4 * config.intermediate_size + 8 * (heads + 2 * key_heads) * depth
        self.embeddings = weights.table("embed_tokens.weight", processor)
        self._shared_by, self._processor = heads // key_heads, processor
        self._rotary = _Rotary(config, depth, processor.device)
        self._layers = [Layer(weights, n, depth, processor) for n in range(config.num_hidden_layers)]
        self._project, self._finish = Layer.project, Layer.finish
        self._attention: _Attention = TiledAttention
        if processor.is_gpu and shutil.which("gcc"):
            self.use_triton()
        elif processor.is_gpu:
            _log.warning("without gcc, which Triton needs, the analyzer is many times slower on a GPU")

    def use_triton(self, backend: Any = "inductor") -> None:
        from groundwire.detectors.analyzer.gpu_attention import KernelAttention

        self._attention = KernelAttention
        self._project = torch.compile(Layer.project, dynamic=True, backend=backend)
        self._finish = torch.compile(Layer.finish, dynamic=True, backend=backend)

    def forward(
        self, pool: SlotPool, answers: Sequence[AnswerRun], prompts: Sequence[Run]
    ) -> TokenStates | None:
        """Prompt tokens only fill the cache."""
        answer_runs = [*(run.sourced for run in answers), *(run.bare for run in answers)]
        count = sum(len(run.sourced.tokens) for run in answers)
        tokens, positions, slots = self._pack([*answer_runs, *prompts])
        hidden, (cos, sin) = self.embeddings[tokens].float(), self._rotary(positions)
        attend = self._attention([*answer_runs, *prompts], self._shared_by, self._processor)
        # A single row would be compiled apart, while every stream waits.
        project, finish = (self._project, self._finish) if len(tokens) > 1 else (Layer.project, Layer.finish)
        look_back = []
        for layer, cached in zip(self._layers, pool.keys_values, strict=True):
            queries, keys_values = project(layer, hidden, cos, sin)
            cached.index_copy_(1, slots, keys_values)
            if prompts and layer is self._layers[-1]:  # nothing reads its output for prompt tokens
                if not answers:
                    return None
                hidden, queries = hidden[: 2 * count].clone(), queries[:, : 2 * count]
                attend = self._attention(answer_runs, self._shared_by, self._processor)
            mixed, shares = attend(queries, cached)
            look_back.append(shares[:, :count])
            hidden = finish(layer, hidden, mixed)
        pool.states[slots[: 2 * count]] = hidden
        delta = hidden[:count] - hidden[count:]
        residual = delta - inherited_deltas(answers, queries, shares, pool)
        return TokenStates(hidden[:count], delta, residual, torch.cat(look_back).transpose(0, 1).flatten(1))

    def _pack(self, runs: Sequence[Run]) -> Tensor:
        """[3, T]: the token, position and cache slot of each row."""
        tokens, positions, slots = list[int](), list[int](), list[int]()
        for own, lane, cached, sources in runs:
            tokens += own
            positions += range(cached + len(sources), cached + len(sources) + len(own))
            slots += range(lane + cached, lane + cached + len(own))
        return torch.tensor([tokens, positions, slots]).to(self._processor.device)
