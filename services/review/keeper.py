"""Fills the review database, from Kafka's topics where there are any, and empties it in time."""

import asyncio
import logging
import time
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable
from threading import Event, Thread
from typing import Any

from kafka.errors import KafkaError

from groundwire.services.review.store import ReviewStore
from groundwire.services.review.transcripts import Kept, Transcripts
from groundwire.services.settings import Settings
from groundwire.streaming.events import Inbound, Outbound
from groundwire.streaming.log.connection import Connection
from groundwire.streaming.log.reader import TopicReader

Reviews = Callable[..., Awaitable[Any]]  # calls a method of `ReviewStore` by name, wherever the store is
_log = logging.getLogger(__name__)
_PAUSE_SECONDS, _PRUNE_SECONDS = 0.5, 5.0
_VERDICTS_IN_A_TURN = 500  # of each partition
_CLOCK_SKEW_SECONDS = 5.0


class Keeper:
    def __init__(self, settings: Settings) -> None:
        self._store, self._settings = ReviewStore(settings), settings
        self._ended: list[Kept] = []
        self._transcripts = Transcripts(self._ended.append, settings.review_sample, settings.limits)
        self._reader: TopicReader | None = None
        # By partition, until their answers have been read.
        self._verdicts: defaultdict[int, deque[tuple[Inbound | Outbound, float]]] = defaultdict(deque)
        # A new database begins now, and not with all that the topics still hold.
        self._read_until = self._store.read_until = self._store.read_until or time.time()
        self._stopping = Event()
        self._thread = Thread(target=self._run, name="groundwire-review", daemon=True)
        self._thread.start()

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    async def call(self, method: str, *arguments: object) -> Any:
        return await asyncio.to_thread(getattr(self._store, method), *arguments)

    def close(self) -> None:
        self._stopping.set()
        self._thread.join()
        if self._reader:
            self._reader.close()
        self._store.close()

    def _run(self) -> None:
        prune_at, is_behind, is_waiting = 0.0, False, False
        while not self._stopping.wait(0 if is_behind else _PAUSE_SECONDS):
            if time.monotonic() >= prune_at:
                self._store.prune()
                prune_at = time.monotonic() + _PRUNE_SECONDS
            try:
                is_behind = bool((connection := self._settings.connection) and self._follow(connection))
                is_waiting = False
            except (KafkaError, OSError) as error:
                if not is_waiting:
                    _log.warning("the review queue is waiting for Kafka: %s", error)
                is_behind, is_waiting = False, True

    def _follow(self, connection: Connection) -> bool:
        """Reads some verdicts, and the answers up to their time. Says whether more are waiting."""
        reader = self._reader = self._reader or TopicReader(connection)
        for topic in (connection.answers_topic, connection.verdicts_topic):
            new = {place: own for place, own in reader.unread(topic).items() if place not in reader.positions}
            reader.positions |= reader.offsets_at(new, self._read_until - _CLOCK_SKEW_SECONDS)
        unread, waiting = reader.unread(connection.verdicts_topic), self._verdicts
        wanted = {p: own[: _VERDICTS_IN_A_TURN - len(waiting[p.partition])] for p, own in unread.items()}
        for event, at, partition in reader.read(wanted):
            waiting[partition].append((event, at))
        if not (latest := {number: max(at for _, at in own) for number, own in waiting.items() if own}):
            return unread != wanted
        # No further than the busiest partition has come, or all its answers would be held in memory.
        behind = [latest[p.partition] for p in unread if unread[p] != wanted[p] and p.partition in latest]
        until = min(behind, default=max(latest.values()))
        answers = reader.unread(connection.answers_topic)
        stops = reader.offsets_at(answers, until + _CLOCK_SKEW_SECONDS)
        for event, at, _ in reader.read({p: range(own.start, stops[p]) for p, own in answers.items()}):
            self._transcripts.saw(event, at)
        for verdicts in waiting.values():
            while verdicts and verdicts[0][1] <= until:
                self._transcripts.saw(*verdicts.popleft())
        self._save(until)
        return bool(behind)

    def _save(self, reached: float) -> None:
        self._store.keep(*self._ended)
        self._ended.clear()
        self._transcripts.expire(reached)
        self._read_until = self._store.read_until = min(self._transcripts.oldest or reached, reached)
