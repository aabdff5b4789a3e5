"""One stream's place in the analyzer: its sources, its two lanes in the cache, and its unread words.

A lane holds the chat template's opening, the question, and a window of the answer. The sourced pass reads its
lane together with the sources, which other streams may share. The bare pass reads its lane alone.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

from groundwire.detectors.analyzer.attention import Run
from groundwire.detectors.analyzer.cache import Extent, SharedSources, SlotPool, SourceCache, Tokens
from groundwire.detectors.analyzer.prompts import MAX_WORD_TOKENS
from groundwire.detectors.analyzer.residual import AnswerRun
from groundwire.streaming.engine.scheduler import Demand

_OVERLAP_TOKENS = 48
_PIECE_TOKENS = 1024


@dataclass
class _Window:
    """A stretch of the answer, read after one set of sources. `lead_in` is read again, as context only."""

    sources: Tokens
    lead_in: Tokens
    length: int
    words: deque[Tokens] = field(default_factory=deque)
    entered: bool = False


@dataclass
class Batch:
    """What one forward pass reads."""

    answers: list[AnswerRun] = field(default_factory=list)
    prompts: list[Run] = field(default_factory=list)
    openings: list[int] = field(default_factory=list)  # new lanes, which get a copy of the opening first
    lead_ins: list[int] = field(default_factory=list)  # for each answer run
    words: list[Tokens] = field(default_factory=list)
    word_counts: list[int] = field(default_factory=list)  # for each answer run

    def pieces(self) -> list["Batch"]:
        """Read one after another, in any groups, they give what the whole does."""
        words = iter(self.words)
        runs = zip(self.answers, self.lead_ins, self.word_counts, strict=True)
        return [
            Batch(openings=self.openings),
            *(
                Batch(
                    prompts=[run._replace(tokens=run.tokens[at : at + _PIECE_TOKENS], cached=run.cached + at)]
                )
                for run in self.prompts
                for at in range(0, len(run.tokens), _PIECE_TOKENS)
            ),
            *(Batch([run], lead_ins=[lead_in], words=list(islice(words, n))) for run, lead_in, n in runs),
        ]

    @classmethod
    def joined(cls, pieces: Sequence["Batch"]) -> "Batch":
        whole = cls()
        for piece in pieces:
            for name, own in vars(piece).items():
                getattr(whole, name).extend(own)
        return whole


class Track:
    def __init__(
        self, pool: SlotPool, cache: SourceCache, opening: Tokens, question: Tokens, window: int
    ) -> None:
        self._pool, self._cache = pool, cache
        # The question's last token leads in to the answer, so that the first word has a state before it.
        self._opening, self._prompt, self._cue = opening, opening + question[:-1], question[-1]
        self._window_tokens = window
        self._windows: deque[_Window] = deque()
        overlap = min(_OVERLAP_TOKENS, window // 4)
        self._recent: deque[int] = deque(maxlen=overlap)
        self._lane_size = len(self._prompt) + max(window, 1 + overlap + MAX_WORD_TOKENS)
        self._lanes: Extent | None = None  # the sourced one, and the bare one after it
        self._sources: SharedSources | None = None
        self._prompt_read = [0, 0]  # in each lane
        self._answer_read = self._unread_tokens = 0

    def most_slots(self, source_tokens: int) -> int:
        return 2 * self._lane_size + len(self._opening) + source_tokens

    @property
    def demand(self) -> Demand:
        """An answer token counts twice, for the two passes."""
        if not self._sources:
            return Demand(0, 2 * self._unread_tokens)
        prompts = len(self._sources.tokens) + 2 * len(self._prompt)
        return Demand(prompts - self._sources.read - sum(self._prompt_read), 2 * self._unread_tokens)

    def read_after(self, sources: Tokens) -> None:
        """Words added from now on are read after these sources."""
        lead_in = (self._cue, *self._recent)
        self._windows.append(_Window(sources, lead_in, len(lead_in)))

    def add(self, word: Tokens) -> None:
        if self._windows[-1].length + len(word) > self._window_tokens:
            self.read_after(self._windows[-1].sources)
        self._windows[-1].words.append(word)
        self._windows[-1].length += len(word)
        self._recent.extend(word)
        self._unread_tokens += len(word)

    def prepare(self) -> None:
        """Moves on to the next window once one is read, and takes the cache slots that it needs."""
        while len(self._windows) > 1 and not self._windows[0].words:
            self._windows.popleft()
        if not self._windows or self._windows[0].entered:
            return
        self._windows[0].entered, self._answer_read = True, 0
        self._lanes = self._lanes or self._pool.take(2 * self._lane_size)
        tokens = self._opening + self._windows[0].sources
        if not self._sources or self._sources.tokens != tokens:
            self._release_sources()
            self._sources, self._prompt_read[0] = self._cache.acquire(tokens), 0

    def take(self, tokens: int, batch: Batch) -> int:
        """Adds about `tokens` of work to the batch, and returns how many words that completes."""
        sources, lanes = self._sources, self._lanes
        assert sources and lanes
        shared = range(sources.extent.start + len(self._opening), sources.extent.start + sources.extent.size)
        sourced, bare = Run((), lanes.start, 0, shared), Run((), lanes.start + self._lane_size, 0)
        sources.read, tokens = self._fill(
            Run(sources.tokens, sources.extent.start, sources.read), tokens, batch
        )
        for number, lane in enumerate((sourced, bare)):
            if self._prompt_read[number] < len(self._prompt):
                prompt = lane._replace(tokens=self._prompt, cached=self._prompt_read[number])
                self._prompt_read[number], tokens = self._fill(prompt, tokens, batch)
        waiting, words = self._windows[0].words, []
        while waiting and tokens > 0:
            words.append(waiting.popleft())
            tokens -= 2 * len(words[-1])
        if words:
            self._extend_answer(sourced, bare, words, batch)
        return len(words)

    def close(self) -> None:
        self._release_sources()
        if self._lanes:
            self._pool.give_back(self._lanes)
        self._lanes, self._unread_tokens = None, 0
        self._windows.clear()

    def _fill(self, prompt: Run, room: int, batch: Batch) -> tuple[int, int]:
        """Reads on in a prompt, given with all its tokens. Returns how many are read, and the room left."""
        read = prompt.cached
        if not read:
            batch.openings.append(prompt.lane)
            read = len(self._opening)
        if piece := prompt.tokens[read : read + room]:
            batch.prompts.append(prompt._replace(tokens=piece, cached=read))
        return read + len(piece), room - len(piece)

    def _extend_answer(self, sourced: Run, bare: Run, words: list[Tokens], batch: Batch) -> None:
        lead_in = () if self._answer_read else self._windows[0].lead_in
        tokens, cached = [*lead_in, *chain.from_iterable(words)], len(self._prompt) + self._answer_read
        self._answer_read += len(tokens)
        self._unread_tokens -= len(tokens) - len(lead_in)
        runs = Run(tokens, sourced.lane, cached, sourced.sources), Run(tokens, bare.lane, cached)
        batch.answers.append(AnswerRun(*runs, len(self._prompt)))
        batch.lead_ins.append(len(lead_in))
        batch.words += words
        batch.word_counts.append(len(words))

    def _release_sources(self) -> None:
        if self._sources:
            self._cache.release(self._sources)
        self._sources = None
