"""Sends an answer's doubtful sentences to the judge side by side, and gives out its judgements in order."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import NamedTuple, Protocol

from groundwire.detectors.sentence.interface import Origin
from groundwire.detectors.sentence.judge.opinion import Opinion
from groundwire.detectors.sentence.judge.prompt import Prompt, Prompter
from groundwire.detectors.text.claims import Claim
from groundwire.streaming.findings import Judgement

_ANSWER_SO_FAR_CHARS = 1_500


class Referral(NamedTuple):
    prompt: Prompt
    sentence: str
    is_flagged: bool  # by the detectors
    origin: Origin


class Judge(Protocol):
    @property
    def share(self) -> float:
        """Of the sentences, to aim at."""

    def submit(self, referral: Referral) -> Future[Opinion | None]:
        """None if it failed or talked nonsense. It ends within a time limit, and may be cancelled."""


class _Waiting(NamedTuple):
    judgement: Judgement
    opinion: Future[Opinion | None] | None


class Referrals:
    """`doubt` is a fixed score, so what is sent does not depend on other streams."""

    def __init__(
        self, stream: str, judge: Judge | None, doubt: float, prompter: Prompter, so_far: str
    ) -> None:
        self._stream, self._judge, self._doubt, self._prompter = stream, judge, doubt, prompter
        self._so_far = so_far
        self._waiting: deque[_Waiting] = deque()

    def __len__(self) -> int:
        return len(self._waiting)

    @property
    def awaited(self) -> Future[Opinion | None] | None:
        return self._waiting[0].opinion if self._waiting else None

    def add(self, judgement: Judgement, claim: Claim | None) -> None:
        sentence, opinion = judgement.sentence, None
        is_doubtful = judgement.score >= self._doubt or judgement.spans
        if self._judge and claim and is_doubtful and any(claim.judged):
            prompt = self._prompter.prompt(claim, self._so_far.strip())
            origin = Origin(self._stream, sentence.end)
            opinion = self._judge.submit(Referral(prompt, sentence.text, bool(judgement.spans), origin))
        self._so_far = (self._so_far + sentence.text)[-_ANSWER_SO_FAR_CHARS:]
        self._waiting.append(_Waiting(judgement, opinion))

    def take(self, overrule: Callable[[Judgement, Opinion], Judgement]) -> Iterator[Judgement]:
        while self._waiting and not (self.awaited and not self.awaited.done()):
            judgement, future = self._waiting.popleft()
            opinion = future.result() if future else None
            yield overrule(judgement, opinion) if opinion else judgement

    def give_up(self) -> list[Judgement]:
        """Cancels the calls, and returns the detectors' own judgements."""
        waiting, self._waiting = self._waiting, deque()
        for _, future in waiting:
            if future:
                future.cancel()
        return [judgement for judgement, _ in waiting]
