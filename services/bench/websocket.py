"""A running service's `/v1/streams` as a transport, for the load generator."""

from contextlib import suppress
from threading import Thread

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from groundwire.streaming.client.listeners import Listeners
from groundwire.streaming.events import Inbound, MalformedEvent, decode_outbound, encode
from groundwire.streaming.transport import Listener


class WebSocketTransport:
    def __init__(self, base_url: str, api_key: str | None) -> None:
        self._socket = connect(
            f"{base_url.rstrip('/').replace('http', 'ws', 1)}/v1/streams",
            additional_headers={"Authorization": f"Bearer {api_key}"} if api_key else None,
            max_size=None,
        )
        self._listeners = Listeners()
        Thread(target=self._receive, daemon=True).start()

    def listen(self, stream: str, listener: Listener) -> None:
        self._listeners.add(stream, listener)

    def forget(self, stream: str) -> None:
        self._listeners.remove(stream)

    def send(self, event: Inbound) -> None:
        self._socket.send(encode(event), text=True)

    def close(self) -> None:
        self._socket.close()

    def _receive(self) -> None:
        with suppress(ConnectionClosed, MalformedEvent):
            for message in self._socket:
                self._listeners.deliver(decode_outbound(message))
        self._listeners.close("the service closed the WebSocket, or answered with an error")
