"""A transport that is made in the background, so that HTTP can answer meanwhile."""

from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread

from groundwire.services.telemetry.embedded import ObservedTransport
from groundwire.streaming.client.errors import TransportError
from groundwire.streaming.client.kafka import KafkaTransport
from groundwire.streaming.events import Inbound
from groundwire.streaming.transport import Listener

Made = KafkaTransport | ObservedTransport


class LateTransport:
    def __init__(self, make: Callable[[], Made]) -> None:
        self._future: Future[Made] = Future()
        Thread(target=self._make, args=(make,), name="groundwire-starting", daemon=True).start()

    @property
    def made(self) -> Made | None:
        """Raises what making it raised."""
        return self._future.result() if self._future.done() else None

    def listen(self, stream: str, listener: Listener) -> None:
        self._working.listen(stream, listener)

    def forget(self, stream: str) -> None:
        self._working.forget(stream)

    def send(self, event: Inbound) -> None:
        self._working.send(event)

    def close(self) -> None:
        if self._future.done() and not self._future.exception():
            self._working.close()

    @property
    def _working(self) -> Made:
        if not self._future.done() or self._future.exception():
            raise TransportError("the service is starting")
        return self._future.result()

    def _make(self, make: Callable[[], Made]) -> None:
        try:
            self._future.set_result(make())
        except Exception as error:
            self._future.set_exception(RuntimeError(f"{type(error).__name__}: {error}"))
