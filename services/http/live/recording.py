"""Without Kafka, every stream passes through this process's transport."""

from time import time

from groundwire.services.http.live.recent import RecentStream, RecentStreams
from groundwire.streaming.events import Done, Inbound, Outbound, Reason
from groundwire.streaming.transport import Listener, Transport


class RecordingTransport:
    def __init__(self, transport: Transport) -> None:
        self._transport, self._recent = transport, RecentStreams()

    def rows(self) -> list[RecentStream]:
        return self._recent.rows(time())

    def listen(self, stream: str, listener: Listener) -> None:
        def record(event: Outbound | Exception) -> None:
            if not isinstance(event, Exception):
                self._recent.saw(event, time())
            listener(event)

        self._transport.listen(stream, record)

    def forget(self, stream: str) -> None:
        self._transport.forget(stream)
        # If its own `done` has not come, it will not be heard now.
        self._recent.saw(Done(stream, 0, "unverified", 0.0, 0, Reason.ABORTED.value), time())

    def send(self, event: Inbound) -> None:
        self._recent.saw(event, time())
        self._transport.send(event)

    def close(self) -> None:
        self._transport.close()
