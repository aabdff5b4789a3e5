"""Low-rank adapters (LoRA) beside frozen linear layers."""

from typing import Any

import torch
from torch import Tensor, nn

from groundwire.detectors.nn.deberta import runs_in_int8
from groundwire.detectors.nn.linear import Int8Linear, Linear, PlainLinear
from groundwire.detectors.nn.processor import Processor

_RANK, _GAIN = 16, 2.0


class _RoundedProduct(torch.autograd.Function):
    """A frozen layer's product in int8 both ways, so that training also meets the rounding of serving."""

    @staticmethod
    def forward(context: Any, rows: Tensor, layer: Int8Linear, transposed: Int8Linear) -> Tensor:
        context.transposed = transposed
        return layer(rows)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return context.transposed(gradient.contiguous()), None, None


class Adapters:
    """Makes a model's linear layers, and holds what is trained of them."""

    def __init__(self, frozen_layers: int, processor: Processor) -> None:
        self._processor = processor
        self._frozen = {str(number) for number in range(frozen_layers)}
        self.parameters: dict[str, nn.Parameter] = {}

    def linear(self, name: str, weight: Tensor, bias: Tensor | None) -> Linear:
        device, floats = self._processor.device, self._processor.floats
        base: Linear
        if runs_in_int8(name, self._processor):
            both_ways = Int8Linear(weight, bias), Int8Linear(weight.T.contiguous(), None)
            base = lambda rows: _RoundedProduct.apply(rows, *both_ways)  # noqa: E731
        else:
            base = PlainLinear(weight.to(device, floats), None if bias is None else bias.to(device, floats))
        if name.partition(".")[0] in self._frozen:
            return base
        outputs, inputs = weight.shape
        down = nn.Parameter((torch.randn(_RANK, inputs) / (3 * inputs) ** 0.5).to(device))
        up = nn.Parameter(torch.zeros(outputs, _RANK, device=device))
        self.parameters |= {f"{name}.down": down, f"{name}.up": up}

        def adapted(rows: Tensor) -> Tensor:
            product = base(rows)
            return product.addmm_(rows.to(product) @ down.T.to(product), up.T.to(product), alpha=_GAIN)

        return adapted

    def tensors(self) -> dict[str, Tensor]:
        """Each weight's change is `up @ down`."""
        return {
            name: (parameter.detach() * (_GAIN if name.endswith("up") else 1)).half().cpu()
            for name, parameter in self.parameters.items()
        }
