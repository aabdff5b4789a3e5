"""A gate joined to a transport and a clock."""

import logging
from collections.abc import Callable
from threading import Lock
from time import monotonic

from groundwire.streaming.client.errors import GuardError, ProviderError, VerdictTimeout
from groundwire.streaming.client.gate import Gate, Item
from groundwire.streaming.client.providers import ProviderReader
from groundwire.streaming.client.sending import send_events
from groundwire.streaming.events import Outbound
from groundwire.streaming.transport import Transport

_KEEP_ALIVE_SECONDS = 5.0
_log = logging.getLogger(__name__)


class Session:
    """The reader of the LLM calls `feed` and `end`. The consumer, on any thread, calls `take` when woken."""

    def __init__(
        self, transport: Transport, gate: Gate, timeout: float | None, wake: Callable[[], None]
    ) -> None:
        self._transport, self._gate, self._timeout, self._wake = transport, gate, timeout, wake
        self._provider = ProviderReader()
        self._state = Lock()
        self._sending = Lock()  # keeps events in order, without making the transport's thread wait
        self._owed_since: float | None = None
        self._kept_alive = monotonic()
        self._connected = self._listening = False
        self.over = False  # the last item has been taken
        self.error: BaseException | None = None  # to raise after it

    def __enter__(self) -> "Session":
        try:
            self._transport.listen(self._gate.stream, self._receive)
            self._connected = self._listening = True
        except GuardError as error:
            self._receive(error)
        self._send()
        return self

    def __exit__(self, *_: object) -> None:
        with self._state:
            self.over = True
            self._gate.end(aborted=True)
        self._send()
        if self._listening:
            self._transport.forget(self._gate.stream)

    @property
    def reading(self) -> bool:
        """False once the rest of the LLM's stream is of no use."""
        return not (self.over or self._gate.finished)

    @property
    def patience(self) -> float | None:
        """Seconds until `take` gives up on a verdict that is owed."""
        since = self._owed_since
        return None if since is None or self._timeout is None else max(0, since + self._timeout - monotonic())

    def feed(self, chunk: object) -> None:
        text = self._provider.read(chunk)
        with self._state:
            self._gate.write(text, None if isinstance(chunk, str) else chunk)
            if monotonic() - self._kept_alive >= _KEEP_ALIVE_SECONDS:
                self._kept_alive = monotonic()
                self._gate.keep_alive()
            self._time(progress=False)
        self._send()
        self._wake()

    def end(self, error: BaseException | None = None) -> None:
        """The sentences before a fault are still judged, and the fault is raised after them."""
        try:
            self._provider.finish()
        except ProviderError as cut_short:
            error = error or cut_short
        with self._state:
            if self.reading:
                self.error = self.error or error
                self._gate.end(aborted=error is not None)
                self._time(progress=False)
        self._send()
        self._wake()

    def take(self) -> list[Item]:
        if self._timeout is not None and self.patience == 0:
            self._receive(VerdictTimeout.after(self._timeout, self._gate.stream))
        with self._state:
            items = self._gate.take_items()
            self.over = self._gate.finished
            if items and items[-1].done and items[-1].done.status == "blocked":
                self.error = None  # whatever the LLM did after the blocked sentence
        self._send()
        return items

    def _receive(self, event: Outbound | Exception) -> None:
        with self._state:
            if isinstance(event, Exception):
                self._give_up(event)
            self._time(progress=not isinstance(event, Exception) and self._gate.receive(event))
        self._wake()

    def _give_up(self, error: Exception) -> None:
        if not self._gate.give_up(error.reason if isinstance(error, GuardError) else "unreachable"):
            return
        if self._gate.fail_open:
            _log.warning("stream %s goes on unchecked: %s", self._gate.stream, error)
        else:
            self.error = self.error or error
            self._gate.end(aborted=True)

    def _time(self, *, progress: bool) -> None:
        if not self._gate.awaiting:
            self._owed_since = None
        elif progress or self._owed_since is None:
            self._owed_since = monotonic()

    def _send(self) -> None:
        with self._sending:
            with self._state:
                events = self._gate.take_events()
            if self._connected:
                self._connected = send_events(self._transport, events, self._receive)
