"""How a client reaches an engine: in this process, or through Kafka."""

from collections.abc import Callable
from typing import Protocol

from groundwire.streaming.events import Inbound, Outbound

# Called on the transport's own thread, so it must not block. After an exception, no more events come.
Listener = Callable[[Outbound | Exception], None]


class Transport(Protocol):
    """Safe to call from any thread. Events may repeat, as Kafka delivers at least once."""

    def listen(self, stream: str, listener: Listener) -> None:
        """Call before sending the stream's `start`."""

    def forget(self, stream: str) -> None: ...

    def send(self, event: Inbound) -> None: ...

    def close(self) -> None: ...
