"""Loads base models by name, from the Hugging Face hub or a folder. Nothing is unpickled."""

from pathlib import Path
from typing import Any

import msgspec
import torch
import transformers
from huggingface_hub import hf_hub_download

from groundwire.detectors.bundle.profiles import BaseModel


def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def precision(device: torch.device) -> torch.dtype:
    return torch.bfloat16 if device.type == "cuda" else torch.float32


def load_config(base: BaseModel) -> Any:
    return transformers.AutoConfig.from_pretrained(base.name, revision=base.revision)


def pinned(base: BaseModel) -> BaseModel:
    """With the hub commit that its name now means, so that a bundle keeps the weights it learnt on."""
    if Path(base.name).is_dir():
        return msgspec.structs.replace(base, name=str(Path(base.name).resolve()))
    snapshot = Path(hf_hub_download(base.name, "config.json", revision=base.revision)).parent
    return msgspec.structs.replace(base, revision=snapshot.name)


def load_model(kind: Any, base: BaseModel, device: torch.device, **options: Any) -> Any:
    """`kind` is a transformers Auto class. Layers past `base.layers` are never read from disk."""
    transformers.logging.set_verbosity_error()  # it would list the layers left out
    transformers.logging.disable_progress_bar()
    config = load_config(base)
    if base.layers is not None:
        if not 0 < base.layers <= config.num_hidden_layers:
            raise ValueError(f"{base.name} has {config.num_hidden_layers} layers, not {base.layers}")
        config.num_hidden_layers = base.layers
        if getattr(config, "layer_types", None):
            config.layer_types = config.layer_types[: base.layers]
    model = kind.from_pretrained(
        base.name,
        revision=base.revision,
        config=config,
        dtype=precision(device),
        use_safetensors=True,
        **options,
    )
    return model.to(device).eval().requires_grad_(False)


def load_tokenizer(base: BaseModel) -> Any:
    return transformers.AutoTokenizer.from_pretrained(base.name, revision=base.revision)


def plain_tokenizer(tokenizer: Any) -> Any:
    """The fast tokenizer inside, set so that "<|im_end|>" or "[SEP]" in a user's text stays text."""
    backend = type(tokenizer.backend_tokenizer).from_str(tokenizer.backend_tokenizer.to_str())
    backend.no_padding()
    backend.no_truncation()
    backend.encode_special_tokens = True
    return backend
