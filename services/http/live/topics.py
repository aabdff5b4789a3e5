"""With Kafka, the topics know every stream, whoever sent it and whichever replica judged it."""

from threading import Lock
from time import monotonic

from kafka import TopicPartition
from kafka.errors import KafkaError

from groundwire.services.http.live.recent import RecentStreams
from groundwire.streaming.client.errors import TransportError
from groundwire.streaming.log.connection import Connection
from groundwire.streaming.log.reader import TopicReader

_RECORDS_PER_TOPIC = 12_000
_FRESH_SECONDS = 0.5


class TopicTails:
    """Reads only when asked, and only the topics' last records: an unwatched service pays nothing."""

    def __init__(self, connection: Connection, recent: RecentStreams) -> None:
        self._connection, self._recent = connection, recent
        self._reader: TopicReader | None = None
        self._stale_at = 0.0
        self._lock = Lock()

    def refresh(self) -> None:
        """Blocks."""
        with self._lock:
            if monotonic() >= self._stale_at:
                try:
                    with self._recent.catching_up():
                        self._catch_up()
                except (KafkaError, OSError) as error:
                    raise TransportError(f"the topics cannot be read: {error}") from error
                self._stale_at = monotonic() + _FRESH_SECONDS

    def close(self) -> None:
        with self._lock:
            if self._reader:
                self._reader.close()

    def _catch_up(self) -> None:
        reader = self._reader = self._reader or TopicReader(self._connection)
        # The verdicts' ends are fixed first, so that each verdict's input lies before the answers' ends.
        verdicts = reader.unread(self._connection.verdicts_topic)
        for event, at, _ in reader.read(_tails(reader.unread(self._connection.answers_topic))):
            self._recent.saw(event, at)
        tails = _tails(verdicts)
        with_gaps = {place.partition for place in tails if tails[place] != verdicts[place]}
        for event, at, partition in reader.read(tails):
            if partition in with_gaps:
                with_gaps.remove(partition)
                self._recent.skipped_verdicts(until=at)
            self._recent.saw(event, at)


def _tails(unread: dict[TopicPartition, range]) -> dict[TopicPartition, range]:
    """The same share of each, as a few partitions may have nearly all the traffic."""
    share = min(1, _RECORDS_PER_TOPIC / max(sum(map(len, unread.values())), 1))
    least = _RECORDS_PER_TOPIC // (4 * max(len(unread), 1)) + 1
    return {place: offsets[-max(int(share * len(offsets)), least) :] for place, offsets in unread.items()}
