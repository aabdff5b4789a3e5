"""Frozen linear layers in the fastest forms that their processor has. Each keeps one copy of its weights."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from groundwire.detectors.nn.processor import Processor

Linear = Callable[[Tensor], Tensor]
_USUAL_ROWS = 256


def frozen_linear(weight: Tensor, bias: Tensor | None, processor: Processor, *, int8: bool = False) -> Linear:
    if int8:
        return Int8Linear(weight, bias)
    weight = weight.to(processor.device, processor.floats)
    bias = None if bias is None else bias.to(weight)
    packs = weight.is_cpu and torch.backends.mkldnn.is_available()
    return PackedLinear(weight, bias) if packs else PlainLinear(weight, bias)


class PlainLinear:
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self._weight, self._bias = weight, bias

    def __call__(self, rows: Tensor) -> Tensor:
        return nn.functional.linear(rows.to(self._weight.dtype), self._weight, self._bias)


class PackedLinear:
    """oneDNN keeps the weights in the order that its kernels read, and is twice as fast as the BLAS."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self._weight = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), _USUAL_ROWS)
        self._bias, self._dtype = bias, weight.dtype
        self._multiply = torch.ops.mkldnn._linear_pointwise.default

    def __call__(self, rows: Tensor) -> Tensor:
        product: Tensor = self._multiply(rows.to(self._dtype), self._weight, self._bias, "none", [], "")
        return product


class Int8Linear:
    """Integer products on an x86 CPU. Each row has its own scale, so rows do not meet."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self._bias = bias
        # Seven bits: AVX2 adds pairs of products in 16 bits, which full-range weights would overflow.
        self._scales = weight.abs().amax(1).clamp(min=1e-8) / 63
        self._zeros = torch.zeros(len(weight), dtype=torch.long)
        self._weight = torch.ops.onednn.qlinear_prepack(
            (weight / self._scales[:, None]).round_().to(torch.int8), None
        )
        self._multiply = torch.ops.onednn.qlinear_pointwise.default

    def __call__(self, rows: Tensor) -> Tensor:
        rows = rows.float()
        steps = rows.abs().amax(-1, keepdim=True).clamp_(min=1e-20) / 127
        # The kernel wants 128 added. Flipping the sign bit does that faster than converting to uint8.
        levels = rows.div(steps).round_().to(torch.int8).view(torch.uint8).bitwise_xor_(128)
        product: Tensor = self._multiply(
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
        if self._bias is None:
            return product.mul_(steps)
        return torch.addcmul(self._bias, product, steps, out=product)
