"""Fills the review database, from Kafka's topics where there are any, and empties it in time."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from threading import Event, Thread
from typing import Any

from kafka.errors import KafkaError

from groundwire.services.review.store import ReviewStore
from groundwire.services.review.transcripts import Kept, Transcripts
from groundwire.services.settings import Settings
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
        # A new database begins now, and not with all that the topics still hold.
        self._read_until = self._store.read_until or time.time()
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
        unread = reader.unread(connection.verdicts_topic)
        before = dict(reader.positions)
        try:
            verdicts = list(reader.read({place: own[:_VERDICTS_IN_A_TURN] for place, own in unread.items()}))
            if not verdicts:
                return False
            answers = reader.unread(connection.answers_topic)
            stops = reader.offsets_at(answers, max(at for _, at, _ in verdicts) + _CLOCK_SKEW_SECONDS)
            for event, at, _ in reader.read(
                {place: range(own.start, stops[place]) for place, own in answers.items()}
            ):
                self._transcripts.saw(event, at)
        except BaseException:
            reader.positions |= {place: before[place] for place in unread if place in before}
            raise
        for event, at, _ in verdicts:
            self._transcripts.saw(event, at)
        self._save(min(at for _, at, _ in verdicts))
        return any(len(own) > _VERDICTS_IN_A_TURN for own in unread.values())

    def _save(self, reached: float) -> None:
        self._store.keep(*self._ended)
        self._ended.clear()
        self._transcripts.expire(reached)
        self._read_until = self._store.read_until = min(self._transcripts.oldest or reached, reached)
