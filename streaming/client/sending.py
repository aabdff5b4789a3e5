"""Sends one stream's events, up to the first that the transport refuses."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from groundwire.streaming.client.errors import EventTooLarge, GuardError
from groundwire.streaming.events import Delta, End, Inbound
from groundwire.streaming.transport import Transport


def send_events(transport: Transport, events: Iterable[Inbound], fail: Callable[[GuardError], None]) -> bool:
    """Whether all were sent. An `end` takes the place of a delta that is too large, to free its stream."""
    for event in events:
        try:
            transport.send(event)
        except GuardError as error:
            fail(error)  # first, or the service's `aborted` could come back and hide the cause
            if isinstance(error, EventTooLarge) and isinstance(event, Delta):
                with suppress(GuardError):
                    transport.send(End(event.stream, event.seq, aborted=True))
            return False
    return True
