"""Reads an LLM's stream beside the consumer, so that a verdict never waits for the next token."""

import asyncio
import inspect
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Generator, Iterable
from contextlib import suppress
from contextvars import copy_context
from threading import Event, Thread
from typing import Any

from groundwire.streaming.client.gate import Item
from groundwire.streaming.client.session import Session

OpenSession = Callable[[Callable[[], None]], Session]  # takes the function that wakes the consumer
_CLOSE_SECONDS = 0.25


def as_chunks(deltas: object, *, may_be_async: bool = False) -> Any:
    if isinstance(deltas, AsyncIterable) and not isinstance(deltas, Iterable) and not may_be_async:
        raise TypeError("`stream` takes an iterable: use `astream` for an async one")
    if not isinstance(deltas, Iterable | AsyncIterable):
        raise TypeError(f"`{type(deltas).__name__}` is not a stream of deltas: is `await` or `with` missing?")
    return [deltas] if isinstance(deltas, str) else deltas


def relay(deltas: Iterable[object], open_session: OpenSession) -> Generator[Item, None, None]:
    woken = Event()
    session = open_session(woken.set)
    reader = _reader_thread(deltas, session)
    try:
        with session:
            reader.start()
            while not session.over:
                woken.wait(session.patience)
                woken.clear()
                yield from session.take()
    finally:
        if reader.is_alive():  # a read in progress cannot be interrupted: the thread closes `deltas` after it
            reader.join(_CLOSE_SECONDS)
    if session.error:
        raise session.error


async def arelay(
    deltas: AsyncIterable[object] | Iterable[object], open_session: OpenSession
) -> AsyncGenerator[Item, None]:
    loop, woken = asyncio.get_running_loop(), asyncio.Event()

    def wake() -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(woken.set)

    session, reader = open_session(wake), None
    try:
        with session:
            if isinstance(deltas, AsyncIterable):
                reader = asyncio.create_task(_aread(deltas, session))
            else:
                _reader_thread(deltas, session).start()
            while not session.over:
                with suppress(TimeoutError):
                    async with asyncio.timeout(session.patience):
                        await woken.wait()
                woken.clear()
                for item in session.take():
                    yield item
    finally:
        if reader:
            reader.cancel()
            await asyncio.wait([reader])
            await _aclose(deltas)
    if session.error:
        raise session.error


def _reader_thread(deltas: Iterable[object], session: Session) -> Thread:
    # In the caller's context, as tracing and LangChain keep their state there.
    run = copy_context().run
    return Thread(target=lambda: run(_read, deltas, session), name="groundwire-reader", daemon=True)


def _read(deltas: Iterable[object], session: Session) -> None:
    try:
        for chunk in deltas if session.reading else ():
            session.feed(chunk)
            if not session.reading:
                break
    except BaseException as error:
        session.end(error)
    else:
        session.end()
    finally:
        if close := getattr(deltas, "close", None):
            close()


async def _aread(deltas: AsyncIterable[object], session: Session) -> None:
    try:
        async for chunk in deltas:
            session.feed(chunk)
            await asyncio.sleep(0)  # a source that never waits would starve the consumer
            if not session.reading:
                break
    except BaseException as error:  # a cancellation too: if it is the source's own, the consumer must hear
        session.end(error)
    else:
        session.end()


async def _aclose(deltas: object) -> None:
    close = getattr(deltas, "aclose", None) or getattr(deltas, "close", None)
    if close and inspect.isawaitable(closing := close()):
        await closing
