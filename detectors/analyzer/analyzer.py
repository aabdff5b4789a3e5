"""The analyzer: reads many streams' words in one pass and gives each word its CORTEX features."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity, layer_norm
from transformers import AutoModelForCausalLM

from groundwire.detectors.analyzer.attention import Run
from groundwire.detectors.analyzer.cache import PromptCache, Tokens
from groundwire.detectors.analyzer.lens import Lens
from groundwire.detectors.analyzer.model import PackedModel, TokenStates
from groundwire.detectors.analyzer.prompts import Prompter
from groundwire.detectors.analyzer.track import Batch, Track
from groundwire.detectors.bundle.profiles import Profile
from groundwire.detectors.features.surprisal import SURPRISAL_FEATURES, word_surprisal
from groundwire.detectors.nn.loading import load_model, load_tokenizer

_SIZES = 3
_STEP_TOKENS = {"cpu": 1024, "cuda": 16384}


class WordStates(NamedTuple):
    """One row for each word."""

    states: Tensor  # [h; dh; c], each layer-normed
    signals: Tensor  # look-back shares, the sizes of dh and c, and surprisal after the sources
    surprisal: Tensor  # without the sources: the observer's features


class Analyzer:
    def __init__(self, profile: Profile, lens: Tensor, device: torch.device, cache_bytes: int) -> None:
        model = load_model(AutoModelForCausalLM, profile.analyzer, device)
        self.profile = profile
        self.prompter = Prompter(load_tokenizer(profile.analyzer))
        self.model = PackedModel(model, cache_bytes)
        self.prompts = PromptCache(self.model.pool)
        self.signal_width = self.model.look_back_width + _SIZES + SURPRISAL_FEATURES
        self._lens = Lens(model, lens, profile.lens_vocabulary)
        self.device, self.step_tokens = device, _STEP_TOKENS[device.type]

    @property
    def capacity(self) -> int:
        """The cache slots that can be promised to streams."""
        return self.model.pool.capacity - self.prompts.spare_tokens

    def clear(self) -> None:
        """Empties the cache. Earlier tracks must not be used, nor closed."""
        self.model.pool.clear()
        self.prompts = PromptCache(self.model.pool)

    def track(self, question: Tokens) -> Track:
        return Track(
            self.model.pool, self.prompts, self.prompter.opening, question, self.profile.answer_window
        )

    @torch.inference_mode()
    def read(self, grants: Sequence[tuple[Track, int]]) -> tuple[list[int], WordStates | None]:
        """Reads about the granted tokens of each track. Returns the words that each completed, in order."""
        batch = Batch()
        counts = [track.take(tokens, batch) for track, tokens in grants]
        if not batch.sourced and not batch.prompts:
            return counts, None
        states = self.model.forward(batch.sourced, batch.bare, batch.prompts)
        return counts, self._by_word(batch, states) if batch.sourced else None

    def _by_word(self, batch: Batch, tokens: TokenStates) -> WordStates:
        lengths = np.array([len(word) for words in batch.words for word in words])
        runs = list(zip(batch.sourced, batch.bare, batch.lead_ins, strict=True))
        kept = np.concatenate([np.arange(len(run.tokens)) >= lead_in for run, _, lead_in in runs])
        columns = [
            np.flatnonzero(kept),
            np.repeat(np.arange(len(lengths)), lengths),
            np.concatenate([run.tokens[lead_in:] for run, _, lead_in in runs]),
            np.concatenate([_slots_before(run, lead_in) for run, _, lead_in in runs]),
            np.concatenate([_slots_before(run, lead_in) for _, run, lead_in in runs]),
        ]
        packed = torch.from_numpy(np.stack(columns)).to(self.device)
        rows, word_of_token, token_ids = packed[:3]
        sourced, delta, residual, look_back = (part[rows].float() for part in tokens)
        size = sourced.norm(dim=-1)
        sizes = [
            delta.norm(dim=-1) / size,
            residual.norm(dim=-1) / size,
            cosine_similarity(sourced, sourced - delta),
        ]
        by_token = torch.cat([sourced, delta, residual, look_back, torch.stack(sizes, -1)], -1)
        means = by_token.new_zeros(len(lengths), by_token.shape[1]).index_add_(0, word_of_token, by_token)
        means /= torch.from_numpy(lengths).to(self.device)[:, None]
        width = self.model.width
        states = layer_norm(means[:, : 3 * width].unflatten(1, (3, width)), (width,)).flatten(1)
        both = self._lens.surprisal(self.model.pool.states[packed[3:].flatten()], token_ids.repeat(2))
        with_sources, without = (word_surprisal(half, word_of_token, len(lengths)) for half in both.chunk(2))
        return WordStates(states, torch.cat([means[:, 3 * width :], with_sources], -1), without)


def _slots_before(run: Run, lead_in: int) -> np.ndarray:
    return run.slots[lead_in - len(run.tokens) - 1 : -1]
