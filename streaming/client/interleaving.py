"""Plays whole answers as if they were being written at the same time."""

import time
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

Event = TypeVar("Event")


def interleave(streams: Iterable[Iterator[Event]], together: int, rate: float = 0) -> Iterator[Event]:
    """One event of each of `together` streams in turn, `rate` rounds a second, or at once if that is 0."""
    waiting, playing = iter(streams), list[Iterator[Event]]()
    while playing := playing + list(islice(waiting, together - len(playing))):
        began = time.monotonic()
        for stream in list(playing):
            if (event := next(stream, None)) is None:
                playing.remove(stream)
            else:
                yield event
        if rate:
            time.sleep(max(0.0, began + 1 / rate - time.monotonic()))
