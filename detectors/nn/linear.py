"""Frozen linear layers in the fastest forms that their device has."""

import platform

import torch
from torch import Tensor, nn

_FEW_ROWS = 256


def fuse(*layers: nn.Linear) -> tuple[Tensor, Tensor | None]:
    """The weight and bias of several layers over one input, for one matrix product."""
    bias = None if layers[0].bias is None else torch.cat([layer.bias for layer in layers])
    return torch.cat([layer.weight for layer in layers]), bias


def has_int8(device: torch.device) -> bool:
    return device.type == "cpu" and platform.machine().lower() in ("x86_64", "amd64")


class PackedLinear:
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self._weight, self._bias = weight, bias
        # With few rows, repacking the weights is half of a product's time. oneDNN keeps them packed.
        self._packed = None
        if weight.is_cpu and torch.backends.mkldnn.is_available():
            self._packed = torch.ops.mkldnn._reorder_linear_weight(self._weight, _FEW_ROWS)

    def __call__(self, rows: Tensor) -> Tensor:
        if self._packed is None or len(rows) > _FEW_ROWS:
            return nn.functional.linear(rows, self._weight, self._bias)
        product: Tensor = torch.ops.mkldnn._linear_pointwise(rows, self._packed, self._bias, "none", [], "")
        return product


class Int8Linear:
    """Integer products on a CPU, nearly twice as fast. Each row has its own scale, so rows do not meet.

    Rounding magnifies any noise in the input, so this suits only inputs that repeat bit for bit.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self._bias = weight.new_zeros(len(weight)) if bias is None else bias
        # Seven bits: AVX2 adds pairs of products in 16 bits, which full-range weights would overflow.
        self._scales = weight.abs().amax(1).clamp(min=1e-8) / 63
        self._zeros = torch.zeros(len(weight), dtype=torch.long)
        self._weight = torch.ops.onednn.qlinear_prepack(
            (weight / self._scales[:, None]).round().to(torch.int8), None
        )

    def __call__(self, rows: Tensor) -> Tensor:
        steps = rows.abs().amax(-1, keepdim=True).clamp_(min=1e-20) / 127
        levels = rows.div(steps).add_(128.5).to(torch.uint8)
        product = torch.ops.onednn.qlinear_pointwise(
            levels,
            1.0,
            128,
            self._weight,
            self._scales,
            self._zeros,
            None,
            1.0,
            0,
            torch.float32,
            "none",
            [],
            "",
        )
        return torch.addcmul(self._bias, product, steps, out=product)
