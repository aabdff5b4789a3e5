"""DeBERTa-v3's forward pass, in which a text can attend to windows that were read earlier.

Every window ends the same distance before every token that attends to it. So both of DeBERTa's position terms
belong to the window's token alone: one is added to its key, and the other is a bias. Attending to a window is
then plain attention, and the order of the windows does not matter.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import gelu, layer_norm

from groundwire.detectors.nn.linear import Linear, frozen_linear
from groundwire.detectors.nn.loading import Checkpoint
from groundwire.detectors.nn.processor import Processor

# Makes a layer from its name, weight and bias.
MakeLinear = Callable[[str, Tensor, Tensor | None], Linear]
STATE_LAYER = -3  # the top two layers have given up their tokens' detail for the label
PADDING = -1
_WINDOW_GAP = 24  # tokens, about as far as the middle of a sentence is from a premise


class Window(NamedTuple):
    """What attending to a text takes. Several side by side have a batch dimension after the layers'."""

    keys: Tensor  # [layers, H, N, D]
    values: Tensor
    biases: Tensor  # [layers, H, N]


class Memory(NamedTuple):
    """The windows of a block: one set for each of its texts, or one for them all."""

    windows: Window
    hidden: Tensor  # [B, N]: minus infinity where a text does not see a token, and otherwise 0
    said: Tensor  # [1 or B, N]: 1 for what was said before the answer, and 0 for evidence


class Block(NamedTuple):
    """Texts of like length. A pass shares its matrix products between blocks."""

    tokens: Tensor  # [B, L], padded at the end
    marks: Tensor | None = None  # [B, L]
    memory: Memory | None = None


class Labelled(NamedTuple):
    """For one block."""

    logits: Tensor  # [B, L, 3]
    states: Tensor  # [B, L, width]
    attention: Tensor | None  # [B, L, N]: on the windows, in the third quarter of the layers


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


class _Adapted:
    """A frozen layer, and its low-rank change if `tuning` has one. Windows are read without it."""

    def __init__(self, name: str, parts: tuple[Tensor, Tensor | None], linear: MakeLinear) -> None:
        self._name, self._base = name, linear(name, *parts)

    def __call__(self, rows: Tensor, tuning: dict[str, Tensor]) -> Tensor:
        product = self._base(rows)
        if (down := tuning.get(f"{self._name}.down")) is None:
            return product
        return product.addmm_(rows.to(product) @ down.T.to(product), tuning[f"{self._name}.up"].T.to(product))


class _Layer:
    def __init__(
        self, weights: Checkpoint, number: int, positions: Tensor, processor: Processor, linear: MakeLinear
    ) -> None:
        name, device = f"encoder.layer.{number}", processor.device
        self._number = number
        self._heads: int = weights.config.num_attention_heads
        weight, bias = weights.layer(
            *(f"{name}.attention.self.{part}_proj" for part in ("query", "key", "value"))
        )
        assert bias is not None
        width = len(weight) // 3
        self._scale = (3 * width / self._heads) ** -0.5
        projected = frozen_linear(weight[: 2 * width], bias[: 2 * width], Processor())(positions)
        queries, keys = projected.to(device, processor.floats).T.unflatten(0, (2, self._heads, -1))
        rows = _position_rows(weights.config).to(device)
        # [H, D, distances]. The queries of content are scaled as they are made.
        self._position_queries, self._position_keys = (
            queries[..., rows] * self._scale,
            keys[..., rows.flip(0)],
        )
        self._query_key_value = _Adapted(f"{number}.query_key_value", (weight, bias), linear)
        self._mix = _Adapted(f"{number}.mix", weights.layer(f"{name}.attention.output.dense"), linear)
        self._widen = _Adapted(f"{number}.widen", weights.layer(f"{name}.intermediate.dense"), linear)
        self._narrow = _Adapted(f"{number}.narrow", weights.layer(f"{name}.output.dense"), linear)
        self._mix_norm = _Norm(weights, f"{name}.attention.output", device)
        self._norm = _Norm(weights, f"{name}.output", device)

    def project(self, rows: Tensor, blocks: Sequence[Block], tuning: dict[str, Tensor]) -> list[Tensor]:
        """Each block's queries, keys and values [3, B, H, L, D]."""
        projected = self._query_key_value(rows, tuning).split([block.tokens.numel() for block in blocks])
        return [
            own.view(*block.tokens.shape, 3, self._heads, -1)
            .permute(2, 0, 3, 1, 4)
            .to(self._position_keys.dtype, memory_format=torch.contiguous_format)
            for own, block in zip(projected, blocks, strict=True)
        ]

    def as_window(self, projected: Tensor, length: int) -> Window:
        """From one text's projections [3, H, L, D]."""
        _, keys, values = projected[:, :, :length]
        zero = self._position_keys.shape[-1] // 2
        near, far = _WINDOW_GAP, _WINDOW_GAP + length
        biases = (keys.float() * self._position_queries[..., zero + near : zero + far].flip(-1).mT).sum(-1)
        return Window(
            keys + self._position_keys[..., zero - far + 1 : zero - near + 1].mT, values, biases.to(keys)
        )

    def attend(
        self, projected: Tensor, block: Block, tuning: dict[str, Tensor]
    ) -> tuple[Tensor, Tensor | None]:
        """Rows [B * L, width], and the weights [B, H, L, N] on the windows."""
        queries, keys, values = projected
        queries, length, zero = queries * self._scale, keys.shape[2], self._position_keys.shape[-1] // 2
        near = slice(zero - length + 1, zero + length + 1)
        # A transposed copy is fast, and a transposed sum is not.
        scores = _skewed(keys @ self._position_queries[..., near], length).mT.contiguous()
        scores.add_(_skewed(queries @ self._position_keys[..., near], length)).add_(queries @ keys.mT)
        scores.masked_fill_(block.tokens[:, None, None] == PADDING, -torch.inf)
        if block.memory is None:
            return (scores.softmax(-1) @ values).transpose(1, 2).flatten(2).flatten(0, 1), None
        windows, hidden, said = block.memory
        their_keys, their_values, biases = (part[self._number] for part in windows)
        far = _product(queries, their_keys.mT).add_((biases + hidden[:, None])[:, :, None])
        # What the user said must not pass for evidence, so its keys and values carry a learnt sign.
        signs = tuning.get(f"{self._number}.said")
        if signs is not None:
            key_sign, value_sign = signs.to(queries)[:, :, None]
            far.addcmul_((queries * key_sign).sum(-1, keepdim=True), said[:, None, None])
        own, theirs = torch.cat([scores, far], -1).softmax(-1).split([length, far.shape[-1]], -1)
        mixed = own @ values + _product(theirs, their_values)
        if signs is not None:
            mixed = mixed + (theirs * said[:, None, None]).sum(-1, keepdim=True) * value_sign
        return mixed.transpose(1, 2).flatten(2).flatten(0, 1), theirs

    def finish(self, rows: Tensor, mixed: Sequence[Tensor], tuning: dict[str, Tensor]) -> Tensor:
        rows = self._mix_norm(rows + self._mix(torch.cat(list(mixed)), tuning))
        return self._norm(rows + self._narrow(gelu(self._widen(rows, tuning)), tuning))


def _product(rows: Tensor, shared: Tensor) -> Tensor:
    """[B, H, L, X] by [1 or B, H, X, Y]. Broadcasting would copy what is shared for each of the batch."""
    if len(shared) == len(rows):
        return rows @ shared
    product = rows.transpose(0, 1).flatten(1, 2) @ shared[0]
    return torch.unflatten(product, 1, (len(rows), -1)).transpose(0, 1)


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
        self._pool = _Adapted("head.pool", weights.layer("pooler.dense"), linear)
        self._classify = _Adapted("head.classify", weights.layer("classifier"), linear)

    def read_windows(self, blocks: Sequence[Block], lengths: Sequence[Sequence[int]]) -> list[Window]:
        """One for each text, whose lengths are given block by block."""
        rows, by_layer = self._embed(blocks), []
        for layer in self._layers:
            projected = layer.project(rows, blocks, {})
            by_layer.append(
                [
                    layer.as_window(own[:, number], length)
                    for own, counts in zip(projected, lengths, strict=True)
                    for number, length in enumerate(counts)
                ]
            )
            if layer is not self._layers[-1]:
                mixed = [
                    layer.attend(own, block, {})[0] for own, block in zip(projected, blocks, strict=True)
                ]
                rows = layer.finish(rows, mixed, {})
        return [
            Window(*map(torch.stack, zip(*layers, strict=True))) for layers in zip(*by_layer, strict=True)
        ]

    def label(self, blocks: Sequence[Block], tuning: dict[str, Tensor]) -> list[Labelled]:
        rows = states = self._embed(blocks)
        depth = len(self._layers)
        watched = range(depth // 2, depth * 3 // 4 + 1)
        attention: list[list[Tensor]] = [[] for _ in blocks]
        for number, layer in enumerate(self._layers):
            if (marks := tuning.get(f"{number}.marks")) is not None:
                chosen = torch.cat([block.marks.flatten() for block in blocks if block.marks is not None])
                rows = rows + marks[chosen]
            projected = layer.project(rows, blocks, tuning)
            mixed, weights = zip(
                *(layer.attend(own, block, tuning) for own, block in zip(projected, blocks, strict=True)),
                strict=True,
            )
            for seen, own in zip(attention, weights, strict=True):
                if own is not None and number in watched and not own.requires_grad:
                    seen.append(own.mean(1, dtype=torch.float32))
            rows = layer.finish(rows, mixed, tuning)
            if layer is self._layers[STATE_LAYER]:
                states = rows
        logits = self._classify(gelu(self._pool(rows, tuning)), tuning)
        sizes = [block.tokens.numel() for block in blocks]
        return [
            Labelled(
                own.view(*shape, -1), inner.view(*shape, -1), torch.stack(seen).mean(0) if seen else None
            )
            for shape, own, inner, seen in zip(
                (block.tokens.shape for block in blocks),
                logits.split(sizes),
                states.split(sizes),
                attention,
                strict=True,
            )
        ]

    def _embed(self, blocks: Sequence[Block]) -> Tensor:
        return self._norm(
            self._embeddings[torch.cat([block.tokens.flatten() for block in blocks]).clamp(min=0)]
        )
