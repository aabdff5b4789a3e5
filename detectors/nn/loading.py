"""Loads base models by name, from the Hugging Face hub or a folder. Nothing is unpickled."""

import json
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import msgspec
import torch
import transformers
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from tokenizers import Tokenizer
from torch import Tensor
from transformers.utils import SAFE_WEIGHTS_INDEX_NAME, SAFE_WEIGHTS_NAME
from transformers.utils.hub import cached_file

from groundwire.detectors.bundle.profiles import BaseModel
from groundwire.detectors.nn.processor import Processor


def load_config(base: BaseModel) -> Any:
    """Cut to the layers that are run."""
    config = transformers.AutoConfig.from_pretrained(base.name, revision=base.revision)
    if base.layers is not None:
        if not 0 < base.layers <= config.num_hidden_layers:
            raise ValueError(f"{base.name} has {config.num_hidden_layers} layers, not {base.layers}")
        config.num_hidden_layers = base.layers
        if getattr(config, "layer_types", None):
            config.layer_types = config.layer_types[: base.layers]
    return config


def pinned(base: BaseModel) -> BaseModel:
    """With the hub commit that its name now means, so that a bundle keeps the weights it learnt on."""
    if Path(base.name).is_dir():
        return msgspec.structs.replace(base, name=str(Path(base.name).resolve()))
    snapshot = Path(hf_hub_download(base.name, "config.json", revision=base.revision)).parent
    return msgspec.structs.replace(base, revision=snapshot.name)


class Checkpoint:
    """A base model's weights, a tensor at a time, so that the whole of it is never in memory."""

    def __init__(self, base: BaseModel, body: str) -> None:
        """`body` begins the names of the layers under the head, and is left out of the names used here."""
        self.config, self._name = load_config(base), base.name
        find = partial(cached_file, base.name, revision=base.revision)
        if whole := find(SAFE_WEIGHTS_NAME, _raise_exceptions_for_missing_entries=False):
            paths = [whole]
        else:
            index = json.loads(Path(str(find(SAFE_WEIGHTS_INDEX_NAME))).read_bytes())
            paths = [str(find(shard)) for shard in set(index["weight_map"].values())]
        self._places = {
            name.removeprefix(body): (path, name)
            for path in paths
            for name in safe_open(path, "pt").offset_keys()
        }

    def __contains__(self, name: str) -> bool:
        return name in self._places

    def mapped(self, name: str) -> Tensor:
        """As it is stored. Only the pages that are read take memory, and only while the tensor lives."""
        if name not in self:
            raise ValueError(f"{self._name} has no weight named {name}")
        path, stored = self._places[name]
        with safe_open(path, "pt") as file:
            tensor: Tensor = file.get_tensor(stored)
        return tensor

    def __getitem__(self, name: str) -> Tensor:
        return self.mapped(name).to(torch.float32, copy=True)

    def table(self, name: str, processor: Processor) -> Tensor:
        """Embeddings. A CPU leaves them in their file, as text uses few of their rows."""
        return self.mapped(name).to(processor.device, processor.floats if processor.is_gpu else None)

    def layer(self, *names: str) -> tuple[Tensor, Tensor | None]:
        """The weight and bias of one layer, or of several over one input, joined for one matrix product."""
        weight = torch.cat([self.mapped(f"{name}.weight") for name in names]).float()
        has_bias = f"{names[0]}.bias" in self
        return weight, torch.cat([self[f"{name}.bias"] for name in names]) if has_bias else None


def load_model(kind: Any, base: BaseModel, processor: Processor) -> Any:
    """For the models that run through transformers. `kind` is an Auto class."""
    transformers.logging.set_verbosity_error()  # it would list the layers left out
    transformers.logging.disable_progress_bar()
    model = kind.from_pretrained(
        base.name,
        revision=base.revision,
        config=load_config(base),
        dtype=processor.floats,
        use_safetensors=True,
    )
    return model.to(processor.device).eval().requires_grad_(False)


def load_tokenizer(base: BaseModel) -> Any:
    return transformers.AutoTokenizer.from_pretrained(base.name, revision=base.revision)


def plain_tokenizer(tokenizer: Any) -> Tokenizer:
    """A copy of the fast tokenizer inside, in which "<|im_end|>" or "[SEP]" in a user's text stays text."""
    backend = tokenizer.backend_tokenizer
    backend.no_padding()
    backend.no_truncation()
    return _shared_tokenizer(backend.to_str())


@lru_cache(maxsize=4)
def _shared_tokenizer(definition: str) -> Tokenizer:
    """The sizes of one model have the same vocabulary, and DeBERTa's takes 70 MB."""
    plain = Tokenizer.from_str(definition)
    plain.encode_special_tokens = True
    return plain
