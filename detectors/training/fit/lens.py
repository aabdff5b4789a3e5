"""Fits the analyzer's lens by ridge regression."""

from collections.abc import Sequence

import msgspec
import torch
from torch import Tensor
from transformers import AutoModel

from groundwire.detectors.analyzer.lens import lens_input
from groundwire.detectors.analyzer.prompts import Prompter
from groundwire.detectors.bundle.profiles import BaseModel
from groundwire.detectors.nn.loading import load_model, load_tokenizer
from groundwire.detectors.nn.processor import Processor
from groundwire.detectors.training.data.examples import Example, by_group, draw

_TEXTS = 28
_SOURCE_TOKENS = 250
_RIDGE = 10.0


@torch.inference_mode()
def fit_lens(analyzer: BaseModel, examples: Sequence[Example], processor: Processor) -> Tensor:
    device = processor.device
    model = load_model(AutoModel, msgspec.structs.replace(analyzer, layers=None), processor)
    prompter = Prompter(load_tokenizer(analyzer))
    middle: list[Tensor] = []
    read_layer = model.layers[(analyzer.layers or 0) - 1]
    read_layer.register_forward_hook(lambda _layer, _inputs, output: middle.append(output[0]))
    inputs, targets = [], []
    groups = sorted(by_group(examples), key=lambda group: draw(group[0].group))
    for number, (example, *_) in enumerate(groups[:_TEXTS]):
        sources = prompter.sources("\n\n".join(example.sources))[:_SOURCE_TOKENS] if number % 2 else ()
        text = (
            sources
            + prompter.question(example.conversation.question)
            + prompter.encode(example.answer)[:_SOURCE_TOKENS]
        )
        final = model(torch.tensor([prompter.opening + text], device=device)).last_hidden_state[0]
        inputs.append(lens_input(middle.pop()[-len(text) :]))
        targets.append(final[-len(text) :])
    rows, wanted = torch.cat(inputs).double(), torch.cat(targets).double()
    gram = rows.T @ rows + _RIDGE * torch.eye(rows.shape[1], device=device)
    lens: Tensor = torch.linalg.solve(gram, rows.T @ wanted)
    return lens.half().cpu()
