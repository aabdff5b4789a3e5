"""Reaches `groundwire serve` over its WebSocket."""

import json
from contextlib import suppress
from queue import SimpleQueue
from threading import Lock, Thread
from urllib.parse import urlsplit

from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.frames import CloseCode
from websockets.sync.client import ClientConnection, connect

from groundwire.streaming.client.errors import (
    EventTooLarge,
    GuardError,
    ShuttingDown,
    TransportError,
    VerdictTimeout,
)
from groundwire.streaming.client.listeners import Listeners
from groundwire.streaming.events import (
    Done,
    Inbound,
    MalformedEvent,
    Start,
    abandoning,
    decode_outbound,
    encode,
)
from groundwire.streaming.transport import Listener

_STREAMS_IN_A_CONNECTION = 128  # half of the service's limit, as it learns late of the streams that have left
_SHARED_BYTES = 1_000_000  # the service closes a connection for a message that is too large, so such go alone
_ERRORS: dict[str | None, type[GuardError]] = {
    error.reason: error for error in (EventTooLarge, ShuttingDown, TransportError, VerdictTimeout)
}


class _Connection:
    """Sending only queues, so an event loop never waits for the network."""

    def __init__(
        self, transport: "WebSocketTransport", socket: ClientConnection | None, is_shared: bool
    ) -> None:
        self.streams: set[str] = set()
        self.is_shared = is_shared
        self.outbox: SimpleQueue[bytes | None] = SimpleQueue()  # None closes it
        self._transport = transport
        Thread(target=self._write, args=(socket,), name="groundwire-sender", daemon=True).start()

    def _write(self, socket: ClientConnection | None) -> None:
        try:
            socket = socket or self._transport.connect()
        except TransportError as error:
            self._transport.lose(self, error)
            return
        Thread(target=self._read, args=(socket,), name="groundwire-receiver", daemon=True).start()
        with socket, suppress(ConnectionClosed):
            while (message := self.outbox.get()) is not None:
                socket.send(message, text=True)

    def _read(self, socket: ClientConnection) -> None:
        error: GuardError = TransportError("the connection to the service was lost")
        try:
            while True:
                self._transport.hear(socket.recv(decode=False))
        except ConnectionClosed as closed:
            if closed.rcvd and closed.rcvd.code == CloseCode.MESSAGE_TOO_BIG:
                error = EventTooLarge(
                    "the sources and messages, or one delta, are more than the service takes"
                )
        finally:
            self._transport.lose(self, error)


class WebSocketTransport:
    """A lost connection fails the streams that were on it. Later ones connect again."""

    def __init__(self, url: str, api_key: str | None) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username:
            raise ValueError("`url` is the service's address, as in http://localhost:8400")
        path = parts.path.rstrip("/").removesuffix("/v1")
        self._url = f"{parts.scheme.replace('http', 'ws')}://{parts.netloc}{path}/v1/streams"
        self._headers = {"X-Groundwire-Key": api_key} if api_key else None
        self._listeners, self._lock = Listeners(), Lock()
        self._carriers: dict[str, _Connection] = {}
        self._connections = [_Connection(self, self.connect(), is_shared=True)]

    def connect(self) -> ClientConnection:
        try:
            opening = connect(self._url, additional_headers=self._headers, max_size=None, compression=None)
            return opening.__enter__()  # websockets 17 asks for it; the sender's thread closes the socket
        except InvalidStatus as error:
            hint = ". Is `api_key` right?" * (error.response.status_code in (401, 403))
            raise TransportError(f"{self._url} answered {error.response.status_code}{hint}") from None
        except (OSError, WebSocketException) as error:
            raise TransportError(f"{self._url} cannot be reached: {type(error).__name__}") from None

    def listen(self, stream: str, listener: Listener) -> None:
        self._listeners.add(stream, listener)

    def forget(self, stream: str) -> None:
        is_unfinished = self._listeners.remove(stream)
        with self._lock:
            if carrier := self._carriers.pop(stream, None):
                if is_unfinished:
                    carrier.outbox.put(encode(abandoning(stream)))
                carrier.streams.discard(stream)
                if not carrier.is_shared:
                    carrier.outbox.put(None)

    def send(self, event: Inbound) -> None:
        message = encode(event)
        with self._lock:
            self._listeners.require_open()
            if isinstance(event, Start):
                self._carriers[event.stream] = self._with_room(len(message) <= _SHARED_BYTES)
                self._carriers[event.stream].streams.add(event.stream)
            if carrier := self._carriers.get(event.stream):  # if it is lost, the stream has been told
                carrier.outbox.put(message)

    def close(self) -> None:
        self._listeners.close("the guard is closed")
        with self._lock:
            for connection in self._connections:
                connection.outbox.put(None)

    def hear(self, message: bytes) -> None:
        try:
            event = decode_outbound(message)
        except MalformedEvent:
            if stream := (rejection := json.loads(message)).get("stream"):
                self._listeners.fail(stream, f"the service refused an event: {rejection.get('message')}")
            return
        if isinstance(event, Done) and event.reason in _ERRORS:
            self._listeners.raise_in(
                event.stream, _ERRORS[event.reason](f"the service gave up: {event.reason}")
            )
        else:
            self._listeners.deliver(event)

    def lose(self, connection: _Connection, error: GuardError) -> None:
        with self._lock:
            self._connections.remove(connection)
            streams = list(connection.streams)
            for stream in streams:
                del self._carriers[stream]
        connection.outbox.put(None)
        for stream in streams:
            self._listeners.raise_in(stream, type(error)(*error.args))

    def _with_room(self, is_shared: bool) -> _Connection:
        for connection in self._connections if is_shared else ():
            if connection.is_shared and len(connection.streams) < _STREAMS_IN_A_CONNECTION:
                return connection
        self._connections.append(_Connection(self, None, is_shared))
        return self._connections[-1]
