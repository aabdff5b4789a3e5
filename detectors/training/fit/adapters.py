"""What is trained of the verifier: low-rank adapters (LoRA) beside frozen layers, and a few embeddings."""

from typing import Any

import torch
from torch import Tensor, nn

from groundwire.detectors.nn.deberta import runs_in_int8
from groundwire.detectors.nn.linear import Int8Linear, Linear, PlainLinear
from groundwire.detectors.nn.processor import Processor
from groundwire.detectors.sources.provenance import Mark

_RANK = 16
_FROZEN_SHARE = 1 / 3
# A parameter is multiplied by its gain, which sets how fast it learns.
_GAINS = {"up": 2.0, "marks": 6.0, "said": 10.0}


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
    """Makes a model's frozen linear layers, and holds the parameters that go beside them."""

    def __init__(self, config: Any, processor: Processor) -> None:
        self._processor = processor
        self.parameters: dict[str, nn.Parameter] = {}
        layers, width, heads = config.num_hidden_layers, config.hidden_size, config.num_attention_heads
        first = int(_FROZEN_SHARE * layers)
        self._frozen = {str(number) for number in range(first)}
        for number in (first, (first + layers) // 2):
            self._add(f"{number}.marks", torch.zeros(len(Mark), width))
        for number in range(first, layers):
            self._add(f"{number}.said", torch.zeros(2, heads, width // heads))

    def _add(self, name: str, tensor: Tensor) -> None:
        self.parameters[name] = nn.Parameter(tensor.to(self._processor.device))

    def linear(self, name: str, weight: Tensor, bias: Tensor | None) -> Linear:
        trained = name.partition(".")[0] not in self._frozen
        if trained:
            outputs, inputs = weight.shape
            self._add(f"{name}.down", torch.randn(_RANK, inputs) / (3 * inputs) ** 0.5)
            self._add(f"{name}.up", torch.zeros(outputs, _RANK))
        if not runs_in_int8(name, self._processor):
            device, floats = self._processor.device, self._processor.floats
            return PlainLinear(weight.to(device, floats), None if bias is None else bias.to(device, floats))
        if not trained:
            return Int8Linear(weight, bias)
        both_ways = Int8Linear(weight, bias), Int8Linear(weight.T.contiguous(), None)
        return lambda rows: _RoundedProduct.apply(rows, *both_ways)

    def tuning(self) -> dict[str, Tensor]:
        """As the model takes it. Each weight's change is `up @ down`."""
        return {name: own * _GAINS.get(name.rpartition(".")[2], 1) for name, own in self.parameters.items()}
