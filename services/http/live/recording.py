"""Without Kafka, every stream passes through this process's transport."""

from collections.abc import Callable, Sequence
from time import time

from groundwire.streaming.events import Done, Inbound, Outbound, Reason
from groundwire.streaming.transport import Listener, Transport

Watcher = Callable[[Inbound | Outbound, float], None]  # takes each event with its time, on any thread


class RecordingTransport:
    def __init__(self, transport: Transport, watchers: Sequence[Watcher]) -> None:
        self._transport, self._watchers = transport, watchers

    def listen(self, stream: str, listener: Listener) -> None:
        def record(event: Outbound | Exception) -> None:
            if not isinstance(event, Exception):
                self._saw(event)
            listener(event)

        self._transport.listen(stream, record)

    def forget(self, stream: str) -> None:
        self._transport.forget(stream)
        # If its own `done` has not come, it will not be heard now.
        self._saw(Done(stream, 0, "unverified", 0.0, 0, Reason.ABORTED.value))

    def send(self, event: Inbound) -> None:
        self._saw(event)
        self._transport.send(event)

    def close(self) -> None:
        self._transport.close()

    def _saw(self, event: Inbound | Outbound) -> None:
        for watcher in self._watchers:
            watcher(event, time())
