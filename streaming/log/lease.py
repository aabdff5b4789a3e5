"""Commits in the background, and says whether this replica may still speak for its partitions."""

import math
from collections.abc import Callable, Iterator, Mapping

from groundwire.streaming.log.interface import Log, Pending
from groundwire.streaming.log.ledger import Ledger

_CHECKPOINT_SECONDS = 1.0


class Lease:
    """It lasts for half a session after a commit, which proves that this replica is the owner.

    So one that wakes from a long pause says nothing more about streams that have moved on without it.
    """

    def __init__(
        self, log: Log, ledgers: Mapping[int, Ledger], session_seconds: float, clock: Callable[[], float]
    ) -> None:
        self._log, self._ledgers, self._clock = log, ledgers, clock
        self._seconds = session_seconds / 2
        self.end()

    @property
    def held(self) -> bool:
        return self._committed_within(self._seconds)

    def end(self) -> None:
        """Drops a checkpoint that is under way too. The next `renew` begins a new one."""
        self._renewal: Iterator[Pending] | None = None
        self._committed_at = -math.inf

    def renew(self) -> None:
        """Takes a checkpoint as far as it can go without waiting, and begins one when it is due."""
        if self._renewal or not self._committed_within(min(_CHECKPOINT_SECONDS, self._seconds)):
            # Put back only if it waits: after an exception, the next call begins afresh.
            renewal, self._renewal = self._renewal or self._checkpoint(), None
            self._renewal = renewal if next(renewal, None) else None

    def _checkpoint(self) -> Iterator[Pending]:
        """Note the offsets, flush, then commit: an offset passes only events that are in the log."""
        commits = {partition: ledger.commit() for partition, ledger in self._ledgers.items()}
        yield from _until(self._log.flush())
        asked_at = self._clock()
        yield from _until(self._log.commit(commits))
        self._committed_at = asked_at

    def _committed_within(self, seconds: float) -> bool:
        return 0 <= self._clock() - self._committed_at < seconds


def _until(done: Pending) -> Iterator[Pending]:
    while not done():
        yield done
