"""One stream inside the detector: what it has been given, and how far each part has come."""

from collections import deque
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from groundwire.detectors.analyzer.analyzer import Analyzer
from groundwire.detectors.analyzer.feed import Feed
from groundwire.detectors.analyzer.track import Track
from groundwire.detectors.bundle.manifest import Manifest
from groundwire.detectors.features.sentence import SentenceFeatures, SentenceRows
from groundwire.detectors.features.text import TextFeatures
from groundwire.detectors.sentence.dispatch import OpenSentence, Urgency
from groundwire.detectors.sentence.judge.prompt import Prompter
from groundwire.detectors.sentence.judge.referrals import Judge, Referrals
from groundwire.detectors.sentence.queries import queries, queries_ahead
from groundwire.detectors.sources.dialogue import Dialogue
from groundwire.detectors.sources.index import SourceIndex
from groundwire.detectors.text.claims import ClaimReader
from groundwire.detectors.text.language import LanguageWatch
from groundwire.detectors.verdict.bigru import LAYERS, UNITS
from groundwire.detectors.verdict.findings import VerdictWriter
from groundwire.streaming.conversation import Conversation
from groundwire.streaming.engine.scheduler import Demand
from groundwire.streaming.events import Reason
from groundwire.streaming.findings import Judgement, Suspicion
from groundwire.streaming.segmenter import Sentence, Word

# An answer sent whole is taken in this far ahead of its verdicts, which bounds a step's time and memory.
_SENTENCES_AHEAD = 12
_NO_DEMAND, _NO_SENTENCE = Demand(0, 0), Sentence(0, "", ())


class OpenAnswer:
    """Its methods stand in the order that its text passes through them."""

    def __init__(
        self,
        stream: str,
        conversation: Conversation,
        threshold: float | None,
        analyzer: Analyzer,
        manifest: Manifest,
        judge: Judge | None = None,
    ) -> None:
        self.stream = stream
        self.source_chars = conversation.chars
        self.admitted = self.closed = False
        self.refusal: Reason | None = None
        self.carried = torch.zeros(LAYERS, UNITS, device=analyzer.device)  # the BiGRU's forward state
        self._conversation, self._analyzer, self._profile = conversation, analyzer, manifest.profile
        self._index = index = SourceIndex(conversation.sources)
        self._dialogue = Dialogue(conversation.turns)
        self._text_features = TextFeatures(index, self._dialogue.question_terms)
        self._sentence_features = SentenceFeatures(index, self._profile, manifest.widths.entailment)
        self._verdicts = VerdictWriter(manifest, threshold, index)
        doubt = manifest.decision.doubt(judge.share) if judge else 1.0
        prompter = Prompter(conversation, index)
        self.referrals = Referrals(stream, judge, doubt, prompter, conversation.preceding_text)
        self._finished = False
        self._burst = 0  # sentences taken in since it last had none waiting
        self._parts: deque[Word | Sentence] = deque()  # not yet taken in
        self._unread_words: deque[Word] = deque()  # in the analyzer's queue
        self._rows: list[Tensor] = []  # of the words that the analyzer has read and no verdict covers
        self._sentences: deque[OpenSentence] = deque()
        self._ahead: list[OpenSentence] = []

    # These read the whole index, so they are first used once it is built.
    @cached_property
    def _claims(self) -> ClaimReader:
        reader = ClaimReader(self._index, self._dialogue, self._profile)
        reader.recall(self._conversation.preceding_text)
        return reader

    @cached_property
    def _feed(self) -> Feed:
        return Feed(self._analyzer, self._index, self._conversation.question)

    @cached_property
    def _language(self) -> LanguageWatch:
        return LanguageWatch(self._index)

    @property
    def most_slots(self) -> int:
        return self._feed.most_slots

    @property
    def track(self) -> Track:
        return self._feed.track

    @property
    def demand(self) -> Demand:
        # Words of a sentence that will never close are not worth reading.
        return self.track.demand if self.admitted and not (self.closed or self.exhausted) else _NO_DEMAND

    @property
    def exhausted(self) -> bool:
        """No sentence is left to judge, and none will come."""
        return not self._has_text and (self._finished or bool(self.refusal))

    @property
    def _has_text(self) -> bool:
        return bool(self._parts or self._sentences or self.referrals)

    @property
    def has_work(self) -> bool:
        return not self.closed and (self.exhausted or (self.admitted and self._has_text))

    def add(self, parts: Sequence[Word | Sentence]) -> None:
        if not self.refusal:
            self._parts += parts

    def finish(self) -> None:
        self._finished = True

    def refuse(self, reason: Reason) -> None:
        """Ends the stream after the sentences already taken in."""
        self.refusal = reason
        self._parts.clear()

    def index_sources(self, chars: int) -> bool:
        """Indexes about that many more characters, and says whether all are done."""
        if not self._index.build(chars) or not self._dialogue.index.build(chars):
            return False
        if not self._index.passages and self._conversation.needs_sources:
            self.refuse(Reason.NO_SOURCES)
        elif self._language.sources_are_foreign:
            self.refuse(Reason.UNSUPPORTED_LANGUAGE)
        return True

    def read_ahead(self) -> list[OpenSentence]:
        """Has the verifier read the likely evidence while the LLM starts. Nothing waits for the replies."""
        if not self._finished and not self.refusal and self._profile.tiers[0].reads_once:
            self._ahead = [
                OpenSentence(self.stream, _NO_SENTENCE, queries={"entailment": query}, urgency=Urgency.SPARE)
                for query in queries_ahead(self._claims)
            ]
        return self._ahead

    def take_in(self) -> list[OpenSentence]:
        """Queues words for the analyzer, and returns the sentences that have closed, with their queries."""
        closed = len(self._sentences)
        while self._parts and len(self._sentences) + len(self.referrals) < _SENTENCES_AHEAD:
            if isinstance(part := self._parts.popleft(), Word):
                self._feed.add_word(part)
                self._unread_words.append(part)
            else:
                self._close_sentence(part)
        if not self._sentences and not self._parts:
            self._burst = 0
        if not self.exhausted:
            self.track.prepare()
        return list(self._sentences)[closed:]

    def take_read_words(self, count: int) -> tuple[list[Word], list[list[float]]]:
        """The next words that the analyzer has read, and their text features."""
        words = [self._unread_words.popleft() for _ in range(count)]
        return words, [self._text_features.read(word) for word in words]

    def suspect(self, words: Sequence[Word], rows: Tensor, logits: NDArray[np.float32]) -> list[Suspicion]:
        """Keeps the words' rows for their sentence's verdict."""
        self._rows.append(rows)
        return self._verdicts.suspect(words, logits)

    def take_ready(self) -> tuple[list[OpenSentence], Tensor | None]:
        """The leading sentences that every detector has answered for, and their words' rows."""
        ready, words = [], 0
        while self._sentences:
            head = self._sentences[0]
            if head.failure:
                self.refuse(head.failure)
                self._abandon_sentences()
            elif len(head.replies) == len(head.queries) and self._has_read(head.sentence):
                words += len(head.sentence.words)
                ready.append(self._sentences.popleft())
            else:
                break
        if not words:
            return ready, None
        rows = torch.cat(self._rows)
        self._rows = [rows[words:].clone()]
        return ready, rows[:words]

    def describe(self, sentence: OpenSentence) -> SentenceRows:
        assert sentence.claim
        return self._sentence_features.read(sentence.claim, sentence.replies)

    def conclude(self, sentence: OpenSentence, rows: SentenceRows, logits: NDArray[np.float32]) -> None:
        self.referrals.add(self._verdicts.judge(rows, logits), sentence.claim)

    def take_judgements(self) -> list[Judgement]:
        return list(self.referrals.take(self._verdicts.overrule))

    def closing_reason(self) -> Reason | None:
        if not self.refusal and self.admitted and self._language.rejects_answer():
            return Reason.UNSUPPORTED_LANGUAGE
        return self.refusal

    def close(self) -> None:
        if self.admitted and not self.closed:
            self.track.close()
        self.closed = True
        for unneeded in self._ahead:
            unneeded.abandoned = True
        self._abandon_sentences()
        self.referrals.give_up()

    def _close_sentence(self, sentence: Sentence) -> None:
        if not sentence.words:
            self._sentences.append(OpenSentence(self.stream, sentence))
        elif self._language.rejects(sentence.text):
            self.refuse(Reason.UNSUPPORTED_LANGUAGE)
        else:
            claim = self._claims.read(sentence)
            self._feed.close_sentence(sentence, claim.retrieved)
            asked = queries(self._index, claim, self._profile)
            self._burst += 1
            urgency = Urgency.BACKLOG if self._burst > _SENTENCES_AHEAD else Urgency.LIVE
            self._sentences.append(OpenSentence(self.stream, sentence, claim, asked, urgency))

    def _has_read(self, sentence: Sentence) -> bool:
        return not self._unread_words or self._unread_words[0].start >= sentence.end

    def _abandon_sentences(self) -> None:
        while self._sentences:
            self._sentences.pop().abandoned = True
