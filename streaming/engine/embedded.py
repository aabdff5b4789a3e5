"""An engine on its own thread, as a transport."""

import atexit
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Thread
from time import monotonic

from groundwire.streaming.client.listeners import Listeners
from groundwire.streaming.engine.engine import Engine
from groundwire.streaming.events import Inbound, Outbound
from groundwire.streaming.transport import Listener

_WAIT_SECONDS = 0.02
_LIMIT_CHECK_SECONDS = 0.5


class EmbeddedTransport:
    """Without `sheds`, a stream waits for room however long that takes, as suits a batch of records."""

    def __init__(self, engine: Engine, *, sheds: bool = True) -> None:
        self.engine, self._sheds = engine, sheds
        self._limits_checked = monotonic()
        self._listeners = Listeners()
        # A string is a stream that its reader has left; None stops the thread.
        self._inbox: SimpleQueue[tuple[Inbound, float] | str | None] = SimpleQueue()
        self._thread = Thread(target=self._run, name="groundwire-engine", daemon=True)
        self._thread.start()
        atexit.register(self.close)  # a daemon thread that is cut off inside torch aborts the process

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    def listen(self, stream: str, listener: Listener) -> None:
        self._listeners.add(stream, listener)

    def forget(self, stream: str) -> None:
        self._listeners.remove(stream)
        self._inbox.put(stream)

    def send(self, event: Inbound) -> None:
        self._listeners.require_open()
        self._inbox.put((event, monotonic()))

    def close(self) -> None:
        atexit.unregister(self.close)
        self._listeners.close("the guard is closed")
        self._inbox.put(None)
        self._thread.join()

    def _run(self) -> None:
        try:
            while True:
                now = monotonic()  # before the input is taken, so that a long step makes no stream look idle
                if not self._take_input():
                    return
                self._check_limits(now)
                self._step()
        except Exception as error:
            self._listeners.close(f"the engine stopped on {type(error).__name__}", error)

    def _take_input(self) -> bool:
        patience = _LIMIT_CHECK_SECONDS if self.engine.open_streams else None
        # Only what is there now, or a fast sender would keep the engine from stepping.
        with suppress(Empty):
            for _ in range(max(self._inbox.qsize(), 0 if self.engine.busy else 1)):
                message = self._inbox.get(timeout=patience)
                if message is None:
                    return False
                if isinstance(message, str):
                    self.engine.abandon(message)
                else:
                    self.engine.submit(*message)
        return True

    def _check_limits(self, now: float) -> None:
        if now - self._limits_checked >= _LIMIT_CHECK_SECONDS:
            self._limits_checked = now
            self.engine.expire(now)
            if self._sheds:
                self.engine.shed(now)

    def _step(self) -> None:
        if not self.engine.busy:
            return
        events = self.engine.step()
        for event in events:
            self._deliver(event)
        if not events and self._inbox.empty():
            self.engine.wait(_WAIT_SECONDS)

    def _deliver(self, event: Outbound) -> None:
        self._listeners.deliver(event)
