"""One guarded answer as a state machine: deltas and verdicts in, events and items out, and no I/O."""

from collections import deque
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from groundwire.streaming.client.seam import Seam
from groundwire.streaming.client.sequencer import Sequencer
from groundwire.streaming.client.thinking import ThinkSplitter
from groundwire.streaming.events import Alert, Delta, Done, End, Inbound, Outbound, Span, Start, Verdict
from groundwire.streaming.offsets import SurrogateJoiner, measure, prefix
from groundwire.streaming.segmenter import Segmenter, Sentence

Mode = Literal["hold_back", "pass_through"]


class Withheld(Struct, frozen=True):
    """A flagged sentence that was not shown."""

    at: int  # where it would have stood in the answer
    text: str
    spans: list[Span]  # their offsets count in `text`


class Item(Struct, frozen=True, kw_only=True, omit_defaults=True, repr_omit_defaults=True):
    """One step of a guarded stream. The last has `done`."""

    text: str = ""  # answer text to show now
    verdict: Verdict | None = None
    alert: Alert | None = None
    done: Done | None = None
    retract_from: int | None = None  # in pass-through mode: take back what was shown from this offset on
    thinking: str = ""  # of a leading <think> block; unchecked, and not counted in offsets
    chunk: Any = None  # a provider's chunk, untouched, once all the answer text in it and before it is out
    withheld: Withheld | None = None  # under `block` and `repair`
    is_cut: bool = False  # with `done`: the reply stops short, so `text` is the fallback, if there is one

    @property
    def spans(self) -> list[Span]:
        return self.verdict.spans if self.verdict else []


class Gate:
    """Call `write`, `end`, `receive` or `give_up`; then send `take_events()` and show `take_items()`.

    It stops at the first character that will never be released, and all that came before it is passed on.
    So an answer of tool calls alone passes whole, even when the stream ends `unverified` at once.
    With `fail_open`, an `unverified` stream goes on unchecked instead.
    """

    def __init__(
        self,
        start: Start,
        mode: Mode = "hold_back",
        *,
        fail_open: bool = False,
        reasoning_first: bool = False,
        seam: Seam | None = None,
    ) -> None:
        self.stream = start.stream
        self.finished = False  # the `done` item is out: stop reading the LLM
        self._unit, self.fail_open = start.offsets, fail_open
        self._holding = mode != "pass_through"
        self._joiner, self._splitter = SurrogateJoiner(), ThinkSplitter(reasoning_first)
        self._segmenter, self._sequencer = Segmenter(), Sequencer()
        self._seam = seam
        self._unjudged = ""
        self._withheld: Withheld | None = None
        self._events: list[Inbound] = [start]
        self._items: list[Item] = []
        self._held: deque[str | Item] = deque()
        self._unplaced: list[Item] = []  # chunks with text that the joiner or the splitter still holds
        self._seq = self._sentences = self._written = self._worded = self._shown = self._release = 0
        self._ended = False

    @property
    def awaiting(self) -> bool:
        """Whether a verdict is owed. None is in mid-sentence, however slow the LLM."""
        return not self._sequencer.done and (self._ended or self._sentences > self._sequencer.told.seq)

    def take_events(self) -> list[Inbound]:
        events, self._events = self._events, []
        return events

    def take_items(self) -> list[Item]:
        items, self._items = self._items, []
        return items

    def write(self, text: str, chunk: Any = None) -> None:
        """`chunk` is what carried the text, or something unscored. It comes out again in its place."""
        if not self._ended:
            if chunk is not None:
                self._unplaced.append(Item(chunk=chunk))
            self._take_in(text, last=False)
            self._advance()

    def keep_alive(self) -> None:
        """Says that the LLM is still at work, on reasoning or tool calls, so that the stream is not idle."""
        if not (self._ended or self._sequencer.done or self._events):
            self._send_delta("")

    def end(self, *, aborted: bool = False) -> None:
        if not self._ended:
            self._take_in("", last=True)
            # Deltas after `done` were not sent, nor was an answer inside a block that never closed.
            self._send_end(aborted or bool(self._sequencer.done) or self._splitter.unclosed)
            self._advance()

    def receive(self, event: Outbound) -> bool:
        """Whether the event was new."""
        fresh = self._sequencer.accept(event)
        for new in fresh:
            if isinstance(new, Alert):
                self._items.append(Item(alert=new))
            elif isinstance(new, Verdict):
                self._release = max(self._release, new.release)
                self._pass_sentence(new)
                self._let_out(new)
        self._advance()
        return bool(fresh)

    def give_up(self, reason: str) -> bool:
        """Ends the stream from this side: `unverified`, unless it is blocked. False if it had its `done`."""
        return self.receive(self._sequencer.told.done(self.stream, reason))

    def _pass_sentence(self, verdict: Verdict) -> None:
        text = prefix(self._unjudged, verdict.end - verdict.start, self._unit)
        self._unjudged = self._unjudged[len(text) :]
        if verdict.release < verdict.end:
            spans = [
                replace(s, start=s.start - verdict.start, end=s.end - verdict.start) for s in verdict.spans
            ]
            self._withheld = Withheld(verdict.start, text, spans)

    def _take_in(self, text: str, *, last: bool) -> None:
        thinking, answer = self._splitter.feed(self._joiner.feed(text, last=last), last=last)
        answer = self._seam.feed(answer, last=last) if self._seam else answer
        if thinking:
            self._held.append(Item(thinking=thinking))
        if answer:
            self._held.append(answer)
            if words := answer.rstrip():
                self._worded = self._written + measure(words, self._unit)
            self._written += measure(answer, self._unit)
        if answer and not self._sequencer.done:
            self._send_delta(answer)
            self._unjudged += answer
            self._sentences += sum(isinstance(part, Sentence) for part in self._segmenter.feed(answer))
        if not (self._splitter.undecided or self._joiner.holding or (self._seam and self._seam.holding)):
            self._held += self._unplaced
            self._unplaced.clear()

    def _send_delta(self, text: str) -> None:
        self._seq += 1
        self._events.append(Delta(self.stream, self._seq, text))

    def _send_end(self, aborted: bool) -> None:
        self._ended = True
        self._events.append(End(self.stream, self._seq + 1, aborted))

    @property
    def _failed_open(self) -> bool:
        done = self._sequencer.done
        return self.fail_open and done is not None and done.status == "unverified"

    def _advance(self) -> None:
        if self.finished:
            return
        self._let_out()
        done = self._sequencer.done
        withheld = self._worded > self._release and not self._failed_open
        if done and (self._ended or withheld):
            self.finished = True
            retract = self._release if withheld and self._shown > self._release else None
            self._items.append(
                Item(done=done, retract_from=retract, withheld=self._withheld, is_cut=withheld)
            )
            if not self._ended:
                self._send_end(aborted=True)

    def _let_out(self, verdict: Verdict | None = None) -> None:
        """Released text as one item, with its verdict, and then the chunks that carried it."""
        done = self._sequencer.done
        is_blank = done and self._worded <= self._release  # blanks must not hold back a tool call behind them
        unchecked = self._failed_open or is_blank or not (self._holding or done)
        limit = self._written if unchecked else self._release
        texts: list[str] = []
        before: list[Item] = []
        after: list[Item] = []
        while self._held:
            head = self._held[0]
            if isinstance(head, Item):
                (after if texts else before).append(head)
            elif text := prefix(head, limit - self._shown, self._unit):
                texts.append(text)
                self._shown += measure(text, self._unit)
                if len(text) < len(head):
                    self._held[0] = head[len(text) :]
                    break
            else:
                break
            self._held.popleft()
        released = [Item(text="".join(texts), verdict=verdict)] if texts or verdict else []
        self._items += before + released + after
