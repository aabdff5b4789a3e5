"""A transport for streams that are known beforehand to be beyond checking."""

from groundwire.streaming.events import Inbound, Reason
from groundwire.streaming.progress import UNTOLD
from groundwire.streaming.transport import Listener


class RefusingTransport:
    def __init__(self, reason: Reason) -> None:
        self._reason = reason

    def listen(self, stream: str, listener: Listener) -> None:
        listener(UNTOLD.done(stream, self._reason))

    def forget(self, stream: str) -> None:
        pass

    def send(self, event: Inbound) -> None:
        pass

    def close(self) -> None:
        pass
