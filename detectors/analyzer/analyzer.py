"""The analyzer: reads many streams' words in one pass and gives each word its CORTEX features."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity, layer_norm

from groundwire.detectors.analyzer.attention import Run
from groundwire.detectors.analyzer.budget import default_cache_bytes
from groundwire.detectors.analyzer.cache import SlotPool, SourceCache, Tokens
from groundwire.detectors.analyzer.lens import Lens
from groundwire.detectors.analyzer.model import PackedModel, TokenStates
from groundwire.detectors.analyzer.prompts import Prompter
from groundwire.detectors.analyzer.residual import MOST_SLOTS
from groundwire.detectors.analyzer.track import Batch, Track
from groundwire.detectors.bundle.profiles import Profile
from groundwire.detectors.features.surprisal import SURPRISAL_FEATURES, word_surprisal
from groundwire.detectors.nn.loading import Checkpoint, load_tokenizer
from groundwire.detectors.nn.memory import in_halves
from groundwire.detectors.nn.processor import Processor

_SIZES = 3
_STEP_TOKENS = {"cpu": 1024, "cuda": 16384}
_LEAST_STEP_TOKENS = 256


class WordStates(NamedTuple):
    """One row for each word."""

    states: Tensor  # [h; dh; c], each layer-normed
    signals: Tensor  # look-back shares, the sizes of dh and c, and surprisal after the sources
    surprisal: Tensor  # without the sources: the observer's features


class Analyzer:
    def __init__(
        self, profile: Profile, lens: Tensor, processor: Processor, cache_bytes: int | None = None
    ) -> None:
        weights = Checkpoint(profile.analyzer, "model.")
        self.profile, self.device = profile, processor.device
        self.step_tokens = _STEP_TOKENS[self.device.type]
        self.model = model = PackedModel(weights, processor)
        self.prompter = Prompter(load_tokenizer(profile.analyzer))
        self.signal_width = model.look_back_width + _SIZES + SURPRISAL_FEATURES
        tied = "lm_head.weight" not in weights
        unembedding = model.embeddings if tied else weights.table("lm_head.weight", processor)
        self._lens = Lens(unembedding, lens, profile.lens_vocabulary, processor)
        self._opening = self._read_opening(processor)
        # A step may add a quarter for sources. The residual gathers keys and two passes' states.
        scratch = 4 * (5 * self.step_tokens // 4 * model.row_floats + 3 * MOST_SLOTS * model.width)
        cache_bytes = cache_bytes or default_cache_bytes(processor, scratch)
        self.pool = SlotPool(model.cache_shape, model.width, cache_bytes, processor)
        self.sources = SourceCache(self.pool)

    @property
    def capacity(self) -> int:
        """The cache slots that can be promised to streams."""
        return self.pool.capacity - self.sources.spare_slots

    def clear(self) -> None:
        """Empties the cache. Earlier tracks must not be used, nor closed."""
        self.pool.clear()
        self.sources = SourceCache(self.pool)

    def track(self, question: Tokens) -> Track:
        return Track(self.pool, self.sources, self.prompter.opening, question, self.profile.answer_window)

    @torch.inference_mode()
    def read(self, grants: Sequence[tuple[Track, int]]) -> tuple[list[int], WordStates | None]:
        """Reads about the granted tokens of each track. Returns the words that each completed, in order."""
        batch = Batch()
        counts = [track.take(tokens, batch) for track, tokens in grants]
        passes = in_halves(self._read_pieces, batch.pieces())
        if len(passes) > 1:  # memory ran out, so later steps ask for less
            self.step_tokens = max(self.step_tokens // 2, _LEAST_STEP_TOKENS)
        read = [words for words in passes if words]
        return counts, WordStates(*map(torch.cat, zip(*read, strict=True))) if read else None

    def _read_pieces(self, pieces: Sequence[Batch]) -> list[WordStates | None]:
        batch = Batch.joined(pieces)
        states = self.read_tokens(batch)
        return [self._by_word(batch, states) if states else None]

    def read_tokens(self, batch: Batch) -> TokenStates | None:
        for lane in batch.openings:
            self.pool.keys_values.narrow(2, lane, self._opening.shape[2]).copy_(self._opening)
        return (
            self.model.forward(self.pool, batch.answers, batch.prompts)
            if batch.answers or batch.prompts
            else None
        )

    @torch.inference_mode()
    def _read_opening(self, processor: Processor) -> Tensor:
        """The keys and values of the chat template's first tokens, with which every lane begins."""
        tokens, shape, width = self.prompter.opening, self.model.cache_shape, self.model.width
        pool = SlotPool(
            shape, width, len(tokens) * SlotPool.bytes_in_a_slot(shape, width, processor), processor
        )
        if tokens:
            self.model.forward(pool, [], [Run(tokens, 0, 0)])
        return pool.keys_values

    def _by_word(self, batch: Batch, tokens: TokenStates) -> WordStates:
        lengths = np.array([len(word) for word in batch.words])
        first_row, columns = 0, list[tuple[int, int, int, int]]()
        for (run, bare_run, _), lead_in in zip(batch.answers, batch.lead_ins, strict=True):
            before = run.cached - 1
            columns += [
                (first_row + step, run.tokens[step], run.lane + before + step, bare_run.lane + before + step)
                for step in range(lead_in, len(run.tokens))
            ]
            first_row += len(run.tokens)
        packed = np.vstack([np.repeat(np.arange(len(lengths)), lengths), np.array(columns).T])
        word_of_token, rows, token_ids, *slots_before = torch.from_numpy(packed).to(self.device)
        sourced, delta, residual, look_back = (part[rows] for part in tokens)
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
        both = self._lens.surprisal(self.pool.states[torch.cat(slots_before)], token_ids.repeat(2))
        with_sources, without = (word_surprisal(half, word_of_token, len(lengths)) for half in both.chunk(2))
        return WordStates(states, torch.cat([means[:, 3 * width :], with_sources], -1), without)
