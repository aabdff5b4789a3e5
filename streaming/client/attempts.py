"""Drives an answer's attempts, one after another."""

import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import aclosing, closing
from typing import Any

from groundwire.streaming.client.gate import Item
from groundwire.streaming.client.relay import OpenSession, arelay, as_chunks, relay
from groundwire.streaming.client.repair import Attempting, Repair

Restart = Callable[[Repair], Any]  # returns new deltas; with `astream` it may be async


def attempt(
    deltas: Any, answer: Attempting, sessions: Callable[[], OpenSession], restart: Restart | None
) -> Generator[Item, None, None]:
    while True:
        with closing(relay(deltas, sessions())) as items:
            for item in items:
                yield from answer.take(item)
        if not (answer.repair and restart):
            return
        try:
            deltas = as_chunks(restart(answer.repair))
        except Exception:
            yield from answer.give_up()
            raise


async def aattempt(
    deltas: Any, answer: Attempting, sessions: Callable[[], OpenSession], restart: Restart | None
) -> AsyncGenerator[Item, None]:
    while True:
        async with aclosing(arelay(deltas, sessions())) as items:
            async for item in items:
                for shown in answer.take(item):
                    yield shown
        if not (answer.repair and restart):
            return
        try:
            deltas = restart(answer.repair)
            deltas = as_chunks(await deltas if inspect.isawaitable(deltas) else deltas, may_be_async=True)
        except Exception:
            for shown in answer.give_up():
                yield shown
            raise
