"""One partition's open streams, and the commit from which another replica could rebuild them.

The commit's offset is that of the oldest open stream. Its metadata names a place in the verdict topic, after
which lies all that was published for the streams from there on. A new owner reads that first, and so goes on
from what readers were told, even where that depended on time, load or the model's version.
"""

import math
from typing import NamedTuple

import msgspec

from groundwire.streaming.log.history import History
from groundwire.streaming.log.interface import Commit, Log

FORMAT = 1
# Read back beyond need, to know the tails and repeats of streams that ended just before the commit.
_EARLIER_VERDICTS = 2_000
_CLOCK_SKEW_SECONDS = 30


class UnknownCommitFormat(RuntimeError):
    pass


class _Versioned(msgspec.Struct):
    groundwire: int


class _Metadata(_Versioned):
    verdict_partition: int
    verdict_offset: int


class _Place(NamedTuple):
    answers: int
    verdicts: int


def _read_metadata(commit: Commit) -> _Metadata | None:
    try:
        version = msgspec.json.decode(commit.metadata, type=_Versioned).groundwire
    except msgspec.DecodeError:
        return None  # an operator has set the offset
    if version != FORMAT:
        raise UnknownCommitFormat(
            f"the group's commits have format {version}, and this Groundwire reads format {FORMAT}"
        )
    return msgspec.json.decode(commit.metadata, type=_Metadata)


class Ledger:
    def __init__(self, log: Log, partition: int, now: float) -> None:
        """Takes the partition over. Nothing may be published for it before its first commit."""
        commit = log.committed(partition)
        metadata = _read_metadata(commit) if commit else None
        self.partition, self.adopted = partition, now
        self.verdict_partition = metadata.verdict_partition if metadata else partition
        self.verdict_partition %= log.verdict_partitions()
        self.verdict_end = log.verdict_ends([self.verdict_partition])[self.verdict_partition]
        self.position = commit.offset if commit else 0  # of the next record
        self.clock = 0.0  # all that was written before this time has been read
        self.open: dict[str, _Place] = {}  # oldest first
        if metadata:
            self._inherited = _Place(log.ends([partition])[partition], metadata.verdict_offset)
            start = max(0, min(metadata.verdict_offset, self.verdict_end) - _EARLIER_VERDICTS)
            self.history = History.read(
                log.read_verdicts(self.verdict_partition, start, self.verdict_end),
                now if self.verdict_end else -math.inf,
            )
        else:
            self._inherited = _Place(0, 0)
            self.history = History(now if commit else -math.inf)

    @property
    def replaying(self) -> bool:
        """Whether an earlier owner may have read the next record."""
        return self.position < self._inherited.answers

    def advance_clock(self, timestamp_ms: int, now: float) -> None:
        """One record from the future must not make the other streams look idle."""
        if self.clock < timestamp_ms / 1000 < now + _CLOCK_SKEW_SECONDS:
            self.clock = min(timestamp_ms / 1000, now)

    def begin(self, stream: str) -> None:
        """A stream begins with the record at `position`."""
        self.open[stream] = self._here()

    def finish(self, stream: str, now: float) -> None:
        """Its `done` is with the producer."""
        self.open.pop(stream, None)
        self.history.finish(stream, now)

    def commit(self) -> Commit:
        """Safe to store once all that was published is acknowledged."""
        if not self.replaying:
            self.history.trim()
        place = next(iter(self.open.values()), self._here())
        metadata = _Metadata(FORMAT, self.verdict_partition, place.verdicts)
        return Commit(place.answers, msgspec.json.encode(metadata).decode())

    def _here(self) -> _Place:
        return _Place(self.position, self._inherited.verdicts if self.replaying else self.verdict_end)
