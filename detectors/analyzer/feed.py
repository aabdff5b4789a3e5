"""Chooses what the analyzer reads before each word: all the sources, or what its sentence retrieves."""

from groundwire.detectors.analyzer.analyzer import Analyzer
from groundwire.detectors.sources.index import SourceIndex
from groundwire.detectors.sources.passages import render
from groundwire.streaming.segmenter import Sentence, Word

_MAX_CHARS_PER_TOKEN = 8
_EXCERPT_CHARS = 1400


class Feed:
    def __init__(self, analyzer: Analyzer, index: SourceIndex, question: str) -> None:
        self._prompter, self._index = analyzer.prompter, index
        self._budget = analyzer.profile.source_tokens
        self.track = analyzer.track(self._prompter.question(question))
        text = render(index.passages)
        # Tokenizing 500 KB only to learn that it is too long would stall the live streams.
        whole = self._prompter.sources(text) if len(text) < self._budget * _MAX_CHARS_PER_TOKEN else None
        self._reads_all = whole is not None and len(whole) <= self._budget
        self._excerpt: set[int] = set()
        if whole and self._reads_all:
            self.track.read_after(whole)
        self.most_slots = self.track.most_slots(len(whole) if whole and self._reads_all else self._budget)

    def add_word(self, word: Word) -> None:
        if self._reads_all:
            self.track.add(self._prompter.word(word))

    def close_sentence(self, sentence: Sentence, retrieved: list[int]) -> None:
        """Over the budget, words wait for this: only the whole sentence tells which passages it needs."""
        if self._reads_all:
            return
        if not self._excerpt or not self._excerpt.issuperset(retrieved[:2]):
            self._excerpt = self._widen(retrieved or [0])
            text = render([self._index.passages[number] for number in sorted(self._excerpt)])
            self.track.read_after(self._prompter.sources(text)[: self._budget])
        for word in sentence.words:
            self.track.add(self._prompter.word(word))

    def _widen(self, retrieved: list[int]) -> set[int]:
        """Adds the best passage's neighbours, which the next sentences are likely to need."""
        passages = self._index.passages
        excerpt = set(retrieved)
        room = _EXCERPT_CHARS - sum(len(passages[number].text) for number in excerpt)
        for step in (1, -1, 2, 3, -2, 4, 5, -3, 6, 7):
            number = retrieved[0] + step
            if 0 <= number < len(passages) and number not in excerpt and len(passages[number].text) <= room:
                excerpt.add(number)
                room -= len(passages[number].text)
        return excerpt
