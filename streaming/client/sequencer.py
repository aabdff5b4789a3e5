"""Turns at-least-once delivery into each event once, in order."""

from groundwire.streaming.events import Alert, Done, Outbound, Verdict
from groundwire.streaming.progress import UNTOLD


class Sequencer:
    """For one stream. An event past a gap waits for a replay to fill it: the missing one may be a flag."""

    def __init__(self) -> None:
        self.told = UNTOLD  # the verdicts so far; its `done` ends a stream from this side
        self.done: Done | None = None
        self._early: dict[int, Verdict | Done] = {}
        self._settled = 0  # an alert that starts before this is a repeat, or is superseded

    def accept(self, event: Outbound) -> list[Outbound]:
        if self.done:
            return []
        if isinstance(event, Alert):
            if event.start < self._settled:
                return []
            self._settled = event.end
            return [event]
        if event.seq >= self.told.seq:
            self._early.setdefault(event.seq, event)
        ready: list[Outbound] = []
        while not self.done and (following := self._early.pop(self.told.seq, None)):
            ready.append(following)
            if isinstance(following, Done):
                self.done = following
            else:
                self.told = self.told.after(following)
                self._settled = max(self._settled, following.end)
        return ready
