"""What a stream's readers have been told so far."""

from typing import NamedTuple

from groundwire.streaming.events import Done, Status, Verdict


class Progress(NamedTuple):
    """A stream that is scored a second time goes on from here, so it never contradicts what was sent."""

    seq: int = 0  # of the next event
    release: int = 0
    score: float = 0.0
    flagged: bool = False
    blocked: bool = False

    def after(self, verdict: Verdict) -> "Progress":
        return Progress(
            verdict.seq + 1,
            verdict.release,
            max(self.score, verdict.score),
            self.flagged or bool(verdict.spans),
            verdict.release < verdict.end,
        )

    def done(self, stream: str, reason: str | None) -> Done:
        if reason and not self.blocked:
            return Done(stream, self.seq, "unverified", self.score, self.release, str(reason))
        status: Status = "blocked" if self.blocked else "flagged" if self.flagged else "grounded"
        return Done(stream, self.seq, status, self.score, self.release, None)


UNTOLD = Progress()
