"""Checks records and guards streams, over any transport."""

from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Generator, Iterable, Mapping, Sequence
from typing import Any, Self, TypedDict, Unpack, get_args
from uuid import uuid4

import msgspec
from msgspec.structs import replace

from groundwire.streaming.client.attempts import Restart, aattempt, attempt
from groundwire.streaming.client.gate import Gate, Item, Mode
from groundwire.streaming.client.pending import PendingResult
from groundwire.streaming.client.relay import OpenSession, as_chunks
from groundwire.streaming.client.repair import NOT_WITH_PASS_THROUGH, Attempting, Attempts, ReplyPolicy
from groundwire.streaming.client.session import Session
from groundwire.streaming.events import Offsets, Policy, Source, Start
from groundwire.streaming.files.records import Record, Result, parse_record, record_events
from groundwire.streaming.transport import Transport

Sources = str | Source | Iterable[Any]  # see `streaming.sources`


class _Scoring(TypedDict, total=False):
    """As in a `start` event."""

    threshold: float | None
    offsets: Offsets


class _Context(_Scoring, total=False):
    messages: Sequence[Any] | None  # OpenAI chat messages: all that came before the answer
    pasted_context: bool


class Options(_Scoring, total=False):
    policy: Policy


class CheckOptions(_Context, total=False):
    policy: Policy


class StreamOptions(_Context, total=False):
    policy: ReplyPolicy
    word_scores: bool
    reasoning_first: bool  # the answer begins with reasoning that has only its closing tag
    restart: Restart | None  # for `repair`
    repair_attempts: int
    fallback: str | None  # shown in place of what is blocked or unverified


class Client:
    """Safe to share between threads and tasks.

    `timeout` is how many seconds a verdict that is owed may take. After it, or when the transport fails, a
    `GuardError` is raised; with `fail_open` the answer goes on unchecked instead, and ends `unverified`.
    """

    def __init__(
        self,
        transport: Transport,
        *,
        timeout: float | None = None,
        fail_open: bool = False,
        threshold: float | None = None,
    ) -> None:
        self._threshold = threshold
        self._transport, self._timeout, self._fail_open = transport, timeout, fail_open

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    def check(
        self,
        answer: str,
        sources: Sources | None = None,
        question: str | None = None,
        **options: Unpack[CheckOptions],
    ) -> Result:
        """Checks a whole answer."""
        record, rest = _record(answer, sources, question, options)
        return self.submit(record, **rest).result()

    async def acheck(
        self,
        answer: str,
        sources: Sources | None = None,
        question: str | None = None,
        **options: Unpack[CheckOptions],
    ) -> Result:
        record, rest = _record(answer, sources, question, options)
        return await self.submit(record, **rest).aresult()

    def check_many(
        self,
        records: Iterable[Record | Mapping[str, Any]],
        *,
        in_flight: int = 8,
        chunk: int | None = None,
        **options: Unpack[Options],
    ) -> Generator[Result, None, None]:
        """Results in the records' order. `in_flight` of them share the engine's steps; no more are read."""
        pending: deque[PendingResult] = deque()
        try:
            for record in records:
                pending.append(self.submit(record, chunk=chunk, **options))
                while pending and (len(pending) >= in_flight or pending[0].ready):
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for unwanted in pending:
                unwanted.abandon()

    def submit(
        self, record: Record | Mapping[str, Any], *, chunk: int | None = None, **options: Unpack[Options]
    ) -> PendingResult:
        """Sends a record, `chunk` characters to a delta. Then call `result`, `aresult` or `abandon`."""
        record = record if isinstance(record, Record) else parse_record(record)
        stream = _start(record, "", options).stream
        options["threshold"] = options.get("threshold") or self._threshold
        pending = PendingResult(self._transport, stream, record.id, self._timeout, self._fail_open)
        return pending.send(record_events(record, stream, chunk=chunk, **options))

    def stream(
        self,
        deltas: Iterable[object],
        sources: Sources | None = None,
        question: str | None = None,
        *,
        mode: Mode = "hold_back",
        id_prefix: str = "",
        **options: Unpack[StreamOptions],
    ) -> Generator[Item, None, None]:
        """Guards strings, or a stream of the OpenAI or Anthropic SDK. `deltas` is closed at the end.

        `hold_back` yields text once it is released; `pass_through` yields it at once, and its verdict later.
        """
        return attempt(as_chunks(deltas), *self._attempts(sources, question, mode, id_prefix, options))

    def astream(
        self,
        deltas: AsyncIterable[object] | Iterable[object],
        sources: Sources | None = None,
        question: str | None = None,
        *,
        mode: Mode = "hold_back",
        id_prefix: str = "",
        **options: Unpack[StreamOptions],
    ) -> AsyncGenerator[Item, None]:
        """`stream`, for `async for`."""
        chunks = as_chunks(deltas, may_be_async=True)
        return aattempt(chunks, *self._attempts(sources, question, mode, id_prefix, options))

    def _attempts(
        self,
        sources: Sources | None,
        question: str | None,
        mode: Mode,
        id_prefix: str,
        options: StreamOptions,
    ) -> tuple[Attempting, Callable[[], OpenSession], Restart | None]:
        if mode not in get_args(Mode):
            raise ValueError("`mode` is 'hold_back' or 'pass_through'")
        record, rest = _record("", sources, question, options)
        reasoning_first, fallback = rest.pop("reasoning_first", False), rest.pop("fallback", None)
        restart, attempts = (
            rest.pop("restart", None),
            msgspec.convert(rest.pop("repair_attempts", 2), Attempts),
        )
        if repairs := rest.get("policy") == "repair":
            if mode == "pass_through":
                raise ValueError(NOT_WITH_PASS_THROUGH)
            if not callable(restart):
                raise ValueError("`repair` needs `restart`: a function that has the LLM go on")
            rest["policy"] = "block"
        first = _start(record, id_prefix, rest)
        first = replace(first, threshold=first.threshold or self._threshold)
        answer = Attempting(first, attempts if repairs else None, msgspec.convert(fallback, str | None))

        def next_session() -> OpenSession:
            start, seam = answer.next_attempt(id_prefix + uuid4().hex) if answer.repair else (first, None)
            gate = Gate(start, mode, fail_open=self._fail_open, reasoning_first=reasoning_first, seam=seam)
            return lambda wake: Session(self._transport, gate, self._timeout, wake)

        return answer, next_session, restart


def _record(
    answer: str, sources: Sources | None, question: str | None, options: Mapping[str, Any]
) -> tuple[Record, dict[str, Any]]:
    """The record, and the options that are not part of it."""
    rest = dict(options)
    own = {name: rest.pop(name, None) for name in ("messages", "pasted_context")}
    return parse_record({"answer": answer, "sources": sources, "question": question, **own}), rest


def _start(record: Record, id_prefix: str, options: Mapping[str, Any]) -> Start:
    # A misspelt `policy` must not pass for the default.
    if unknown := options.keys() - {*Options.__annotations__, "word_scores"}:
        raise TypeError(f"unknown option: {', '.join(sorted(unknown))}")
    # Never the caller's id alone: one that is used again could get an earlier answer's verdicts.
    stream = id_prefix + uuid4().hex
    return msgspec.convert({"stream": stream, "seq": 0, **record.start_fields(), **options}, Start)
