"""One stream as a state machine: events and findings in, events out, and no I/O."""

from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from groundwire.streaming.conversation import PRECEDING_CHARS, Conversation, read_conversation
from groundwire.streaming.events import (
    Alert,
    Delta,
    Done,
    End,
    Evidence,
    Inbound,
    Outbound,
    Reason,
    Start,
    Verdict,
    WordScore,
)
from groundwire.streaming.findings import Closed, Finding, Judgement, Suspicion
from groundwire.streaming.limits import MOST_ID_CHARS, MOST_SOURCES, Limits
from groundwire.streaming.offsets import Ruler, SurrogateJoiner, measure, whole_characters
from groundwire.streaming.progress import UNTOLD, Progress
from groundwire.streaming.segmenter import Segmenter, Sentence, Word

_SCORE_DIGITS = 4


class Stream:
    """A fault in the input ends the stream only after the sentences before it are judged.

    So its events depend on the input alone, never on how far scoring had come, and a replay repeats them.
    """

    def __init__(self, start: Start, model: str, limits: Limits, progress: Progress = UNTOLD) -> None:
        self.start = start
        self.accepting = True  # False once no more input is read
        self.fault: Reason | None = None
        self.done: Done | None = None
        self._model, self._limits = model, limits
        self._progress = progress
        self._next_in = 1
        self._deltas: list[str] = []
        self._received_chars = 0
        self.conversation = Conversation(())
        self.rewind()
        self._read_start()
        self._rulers: dict[str, list[tuple[str, Ruler]]] = {}
        for source in self.conversation.sources if start.offsets != "chars" else ():
            self._rulers.setdefault(source.id, []).append((source.text, Ruler(source.text, start.offsets)))

    def rewind(self) -> None:
        """`take_text` starts again at the first delta. Sentences that have a verdict get no second one."""
        self._taken = 0  # of the deltas
        self._joiner, self._segmenter = SurrogateJoiner(), Segmenter()
        self._unjudged = ""  # the answer from `_judged_chars` on; kept only where offsets need converting
        self._judged_sentences = self._judged_chars = self._judged = 0

    def _read_start(self) -> None:
        start, self.source_chars = self.start, 0
        ids = (source.id for source in start.sources if not isinstance(source, str))
        if max(len(start.sources), len(start.messages or ())) > MOST_SOURCES or any(
            isinstance(own, str) and len(own) > MOST_ID_CHARS for own in ids
        ):
            self.fail(Reason.SOURCES_TOO_LARGE)
            return
        try:
            self.conversation = read_conversation(
                start.sources, start.question, start.messages, start.pasted_context
            )._replace(preceding_text=whole_characters(start.preceding_text[-PRECEDING_CHARS:]))
        except (RecursionError, TypeError, msgspec.EncodeError):
            self.fail(Reason.MALFORMED_EVENT)
        if self.start.seq != 0:
            self.fail(Reason.SEQ_GAP)
        self.source_chars = self.conversation.chars
        if self.source_chars > self._limits.source_chars:
            self.fail(Reason.SOURCES_TOO_LARGE)
        texts = (source.text for source in self.conversation.sources)
        if self.conversation.needs_sources and not any(any(map(str.isalnum, text)) for text in texts):
            self.fail(Reason.NO_SOURCES)

    def receive(self, event: Inbound) -> None:
        if not self.accepting:
            return
        if isinstance(event, Start):
            if not self._repeats_start(event):
                self.fail(Reason.SECOND_START)
        elif event.seq > self._next_in or event.seq == 0:
            self.fail(Reason.SEQ_GAP)
        elif event.seq == self._next_in:  # a lower one is a repeat
            self._next_in += 1
            self._accept(event)

    def _repeats_start(self, start: Start) -> bool:
        try:
            return start == self.start
        except RecursionError:
            return False

    def _accept(self, event: Delta | End) -> None:
        if isinstance(event, Delta):
            room = self._limits.answer_chars - self._received_chars
            self._received_chars += len(event.text)
            self._deltas.append(event.text[:room])
            if len(event.text) > room:
                self.fail(Reason.ANSWER_TOO_LONG)
        elif event.aborted:
            self.fail(Reason.ABORTED)
        else:
            self.accepting = False

    def fail(self, reason: Reason) -> None:
        """Stops reading input. The open sentence is never judged or released."""
        if self.accepting:
            self.accepting, self.fault = False, reason

    def take_text(self) -> list[Word | Sentence]:
        """The words and sentences that the deltas since the last call settled."""
        last = not self.accepting and self.fault is None
        fresh = "".join(self._deltas[self._taken :])
        self._deltas[self._taken :] = [fresh]
        self._taken = len(self._deltas)
        text = self._joiner.feed(fresh, last=last)
        if self.start.offsets != "chars":
            self._unjudged += text
        return self._segmenter.feed(text, last=last)

    def apply(self, finding: Finding) -> list[Outbound]:
        if self.done:
            return []
        match finding:
            case Suspicion() if self._judged_sentences < self._progress.seq:
                return []
            case Suspicion(word, score):
                place = self._answer_ruler()
                return [
                    Alert(self.start.stream, place(word.start), place(word.end), round(score, _SCORE_DIGITS))
                ]
            case Judgement():
                return self._pass(finding)
            case Closed(reason):
                return [self._end(reason or self.fault)]

    def _answer_ruler(self) -> Callable[[int], int]:
        if self.start.offsets == "chars":
            return int
        ruler = Ruler(self._unjudged, self.start.offsets)
        return lambda offset: self._judged + ruler(offset - self._judged_chars)

    def _pass(self, judgement: Judgement) -> list[Outbound]:
        sentence = judgement.sentence
        end = self._judged + measure(sentence.text, self.start.offsets)
        events: list[Outbound] = []
        if self._judged_sentences == self._progress.seq:
            verdict = self._verdict(judgement, end)
            self._progress = self._progress.after(verdict)
            events = [verdict, self._end(None)] if self._progress.blocked else [verdict]
        self._judged_sentences += 1
        self._judged, self._judged_chars = end, sentence.end
        self._unjudged = self._unjudged[len(sentence.text) :]
        return events

    def _verdict(self, judgement: Judgement, end: int) -> Verdict:
        sentence, place = judgement.sentence, self._answer_ruler()
        blocked = bool(judgement.spans) and self.start.policy == "block"
        scores = zip(sentence.words, judgement.word_scores, strict=True)
        return Verdict(
            stream=self.start.stream,
            seq=self._progress.seq,
            start=self._judged,
            end=end,
            release=self._progress.release if blocked else end,
            score=round(judgement.score, _SCORE_DIGITS),
            model=self._model,
            spans=[
                replace(
                    span,
                    start=place(span.start),
                    end=place(span.end),
                    score=round(span.score, _SCORE_DIGITS),
                    evidence=self._convert(span.evidence),
                )
                for span in judgement.spans
            ],
            citations=[
                replace(
                    cited,
                    start=place(cited.start),
                    end=place(cited.end),
                    evidence=self._convert(cited.evidence),
                )
                for cited in judgement.citations
            ],
            words=[
                WordScore(place(word.start), place(word.end), round(s, _SCORE_DIGITS)) for word, s in scores
            ]
            if self.start.word_scores
            else None,
            threshold=judgement.threshold if self.start.word_scores else None,
            decided_by=judgement.decided_by,
        )

    def _convert(self, evidence: list[Evidence]) -> list[Evidence]:
        if self.start.offsets == "chars":
            return evidence
        converted = []
        for found in evidence:
            # Chunks of one document often share its id.
            ruler = next(
                r for text, r in self._rulers[found.source] if text.startswith(found.text, found.start)
            )
            converted.append(replace(found, start=ruler(found.start), end=ruler(found.end)))
        return converted

    def _end(self, reason: Reason | None) -> Done:
        self.accepting = False
        self.done = self._progress.done(self.start.stream, reason)
        return self.done
