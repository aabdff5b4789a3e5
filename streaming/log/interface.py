"""What an Analyzer asks of the log. A partition is one of the answers topic, unless it says otherwise."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future
from typing import Literal, NamedTuple, Protocol, TypeVar

Found = TypeVar("Found")
Headers = Sequence[tuple[str, bytes | None]]
# Says, without waiting, whether a request is done. It raises if the request has failed.
Pending = Callable[[], bool]
Cause = Literal["malformed_event", "wrong_key", "wrong_partition", "reused_id", "missing_start"]


class LogUnavailable(Exception):
    """For now: a broker is down, or the group is rebalancing."""


class LogRecord(Protocol):
    @property
    def offset(self) -> int: ...
    @property
    def timestamp(self) -> int:
        """In milliseconds."""

    @property
    def key(self) -> bytes | None: ...
    @property
    def value(self) -> bytes | None: ...
    @property
    def headers(self) -> Headers: ...


class PlainRecord(NamedTuple):
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Headers = ()


class Commit(NamedTuple):
    offset: int
    metadata: str


class Polled(NamedTuple):
    """A partition may be both lost and owned: it was away, and its records start again at its commit."""

    lost: set[int]
    owned: set[int]
    records: Mapping[int, Sequence[LogRecord]]


class Log(Protocol):
    """One member of the consumer group. Any call that reaches a broker may raise `LogUnavailable`."""

    def poll(self, seconds: float, paused: Collection[int]) -> Polled: ...

    def committed(self, partition: int) -> Commit | None: ...

    def ends(self, partitions: Collection[int]) -> dict[int, int]: ...

    def position(self, partition: int) -> int:
        """The offset that `poll` goes on from."""

    def verdict_partitions(self) -> int: ...

    def verdict_ends(self, verdict_partitions: Collection[int]) -> dict[int, int]: ...

    def in_background(self, ask: Callable[[], Found]) -> Future[Found]:
        """`ask` may call `ends` and `verdict_ends`, and nothing else of the log's."""

    def read_verdicts(self, verdict_partition: int, start: int, end: int) -> Iterator[LogRecord]: ...

    def publish(self, verdict_partition: int, key: bytes, value: bytes, headers: Headers) -> object:
        """Returns the client's receipt, which only tracing reads."""

    def reject(self, partition: int, offset: int, cause: str, detail: str) -> None: ...

    def flush(self) -> Pending:
        """Done once all that has been published or rejected so far is acknowledged."""

    def commit(self, commits: Mapping[int, Commit]) -> Pending:
        """Succeeds only for a current member of the group. Its outcome arrives in a later `poll`."""
