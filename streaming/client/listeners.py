"""Routes a transport's events to the streams that wait for them."""

import logging
from threading import Lock

from groundwire.streaming.client.errors import TransportError
from groundwire.streaming.events import Done, Outbound
from groundwire.streaming.transport import Listener

_log = logging.getLogger(__name__)


class Listeners:
    def __init__(self) -> None:
        self._by_stream: dict[str, Listener] = {}
        self._ended: set[str] = set()
        self._closed: str | None = None
        self._lock = Lock()

    def __contains__(self, stream: str) -> bool:
        return stream in self._by_stream

    def add(self, stream: str, listener: Listener) -> None:
        with self._lock:
            self.require_open()
            if stream in self._by_stream:
                raise ValueError("a stream with this id is already open")
            self._by_stream[stream] = listener

    def remove(self, stream: str) -> bool:
        """Whether the service may still be at work on it."""
        with self._lock:
            was_known, has_ended = self._by_stream.pop(stream, None), stream in self._ended
            self._ended.discard(stream)
        return bool(was_known) and not has_ended

    def require_open(self) -> None:
        if self._closed:
            raise TransportError(self._closed)

    def deliver(self, event: Outbound) -> None:
        with self._lock:
            listener = self._by_stream.get(event.stream)
            if listener and isinstance(event, Done):
                self._ended.add(event.stream)
        _call(listener, event)

    def fail(self, stream: str, message: str, cause: BaseException | None = None) -> None:
        error = TransportError(message)
        error.__cause__ = cause
        self.raise_in(stream, error)

    def raise_in(self, stream: str, error: Exception) -> None:
        listener = self._by_stream.get(stream)
        self.remove(stream)
        _call(listener, error)

    def close(self, message: str, cause: BaseException | None = None) -> None:
        """Fails the open streams, and refuses new ones."""
        with self._lock:
            self._closed = self._closed or message
            streams = list(self._by_stream)
        for stream in streams:
            self.fail(stream, message, cause)


def _call(listener: Listener | None, event: Outbound | Exception) -> None:
    try:
        if listener:
            listener(event)
    except Exception as error:  # one reader, whose event loop has closed say, must not stop the others
        _log.warning("a stream's listener raised %s", type(error).__name__)
