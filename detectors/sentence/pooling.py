"""Pools the calls of many callers into one detector's batches."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple

from groundwire.detectors.sentence.interface import Query, Reply

Score = Callable[[list[Query], list[str]], list[Reply]]  # with a traceparent for each query


class _Call(NamedTuple):
    queries: list[Query]
    traceparents: list[str]
    future: Future[list[Reply]]


class CallPool:
    """One batch at a time has all the cores. The calls that come meanwhile go together into the next."""

    def __init__(self, score: Score, batch_size: int) -> None:
        self._score, self._batch_size = score, batch_size
        self._waiting: deque[_Call] = deque()
        self._thread = ThreadPoolExecutor(1, "groundwire-detector")

    def submit(self, queries: list[Query], traceparents: list[str]) -> Future[list[Reply]]:
        call = _Call(queries, traceparents, Future())
        self._waiting.append(call)
        self._thread.submit(self._next_batch)
        return call.future

    def _next_batch(self) -> None:
        calls: list[_Call] = []
        while self._waiting and sum(len(call.queries) for call in calls) < self._batch_size:
            if (call := self._waiting.popleft()).future.set_running_or_notify_cancel():
                calls.append(call)
        if calls:
            self._answer(calls)

    def _answer(self, calls: Sequence[_Call]) -> None:
        queries = [query for call in calls for query in call.queries]
        try:
            replies = iter(self._score(queries, [parent for call in calls for parent in call.traceparents]))
        except Exception as error:
            if len(calls) == 1:
                calls[0].future.set_exception(error)
            else:
                for call in calls:  # apart, as the fault may lie with one caller's text
                    self._answer([call])
        else:
            for call in calls:
                call.future.set_result(list(islice(replies, len(call.queries))))
