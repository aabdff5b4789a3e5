"""One stream's place in the analyzer: its prompts, its cached answer tokens and its unread words."""

from collections import deque
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from groundwire.detectors.analyzer.attention import Run
from groundwire.detectors.analyzer.cache import NO_SLOTS, Prompt, PromptCache, SlotPool, Tokens
from groundwire.streaming.engine.scheduler import Demand

_PROMPT_RUN_TOKENS = 256
_OVERLAP_TOKENS = 48


@dataclass
class _Window:
    """A stretch of the answer, read after one set of sources. `lead_in` is read again, as context only."""

    sources: Tokens
    lead_in: Tokens
    length: int
    words: deque[Tokens] = field(default_factory=deque)


@dataclass
class Batch:
    """What one forward pass reads."""

    sourced: list[Run] = field(default_factory=list)
    bare: list[Run] = field(default_factory=list)
    prompts: list[Run] = field(default_factory=list)
    lead_ins: list[int] = field(default_factory=list)  # for each answer run
    words: list[list[Tokens]] = field(default_factory=list)


class Track:
    def __init__(
        self, pool: SlotPool, cache: PromptCache, opening: Tokens, question: Tokens, window: int
    ) -> None:
        self._pool, self._cache = pool, cache
        self._opening, self._question, self._window_tokens = opening, question, window
        self._windows: deque[_Window] = deque()
        self._recent: deque[int] = deque(maxlen=min(_OVERLAP_TOKENS, window // 4))
        self._sourced: list[Prompt] = []
        self._bare: list[Prompt] = []
        self._sourced_slots = self._bare_slots = NO_SLOTS
        self._unread_tokens = 0

    def read_after(self, sources: Tokens) -> None:
        """Words added from now on are read after these sources."""
        # The question's last token leads in, so that the first word has a state before it.
        lead_in = (self._question[-1], *self._recent)
        self._windows.append(_Window(sources, lead_in, len(lead_in)))

    def add(self, word: Tokens) -> None:
        if self._windows[-1].length + len(word) > self._window_tokens:
            self.read_after(self._windows[-1].sources)
        self._windows[-1].words.append(word)
        self._windows[-1].length += len(word)
        self._recent.extend(word)
        self._unread_tokens += len(word)

    def prepare(self) -> None:
        """Takes the cache slots of the next window, once the one before is read."""
        if self._windows and (not self._sourced or (len(self._windows) > 1 and not self._windows[0].words)):
            self._enter_window()

    @property
    def demand(self) -> Demand:
        """An answer token counts twice, for the two passes."""
        unread = sum(len(prompt.tokens) - prompt.read for prompt in (*self._sourced, *self._bare[-1:]))
        return Demand(unread, 2 * self._unread_tokens)

    def take(self, tokens: int, batch: Batch) -> int:
        """Adds about `tokens` of work to the batch, and returns how many words that completes."""
        for prompt in (*self._sourced, self._bare[-1]):
            while prompt.read < len(prompt.tokens):
                if tokens <= 0:
                    return 0
                piece = prompt.tokens[prompt.read : prompt.read + min(tokens, _PROMPT_RUN_TOKENS)]
                prompt.read += len(piece)
                tokens -= len(piece)
                batch.prompts.append(Run(piece, prompt.slots[: prompt.start + prompt.read]))
        waiting, words = self._windows[0].words, []
        while waiting and tokens > 0:
            words.append(waiting.popleft())
            tokens -= 2 * len(words[-1])
        if words:
            self._extend_answer(words, batch)
        return len(words)

    def close(self) -> None:
        self._leave_window()
        self._windows.clear()

    def _extend_answer(self, words: list[Tokens], batch: Batch) -> None:
        lead_in = () if len(self._sourced_slots) else self._windows[0].lead_in
        tokens = [*lead_in, *chain.from_iterable(words)]
        self._unread_tokens -= len(tokens) - len(lead_in)
        self._sourced_slots = np.concatenate([self._sourced_slots, self._pool.take(len(tokens))])
        self._bare_slots = np.concatenate([self._bare_slots, self._pool.take(len(tokens))])
        _, sources, question = self._sourced
        slots = np.concatenate([question.slots, self._sourced_slots])
        batch.sourced.append(
            Run(tokens, slots, len(question.slots), (sources.start, question.start), self._bare_slots)
        )
        batch.bare.append(Run(tokens, np.concatenate([self._bare[-1].slots, self._bare_slots])))
        batch.lead_ins.append(len(lead_in))
        batch.words.append(words)

    def _enter_window(self) -> None:
        while len(self._windows) > 1 and not self._windows[0].words:
            self._windows.popleft()
        # Taken before the old ones are let go: a sliding window keeps its sources.
        sourced = self._cache.acquire(self._opening, self._windows[0].sources, self._question[:-1])
        bare = self._cache.acquire(self._opening, self._question[:-1])
        self._leave_window()
        self._sourced, self._bare = sourced, bare

    def _leave_window(self) -> None:
        self._cache.release(self._sourced)
        self._cache.release(self._bare)
        self._pool.give_back(np.concatenate([self._sourced_slots, self._bare_slots]))
        self._sourced, self._bare = [], []
        self._sourced_slots = self._bare_slots = NO_SLOTS
