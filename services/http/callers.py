"""The streams that HTTP callers have open. Each tenant has its share, and its name goes on each."""

import math
from collections import Counter

from msgspec.structs import replace
from starlette.requests import HTTPConnection

from groundwire.services.settings import Settings
from groundwire.services.tenants import TENANT, Tenant, read_tenants
from groundwire.streaming.client.errors import GuardError, TooManyStreams
from groundwire.streaming.events import Inbound, Start
from groundwire.streaming.transport import Listener, Transport


class Callers:
    """Only the event loop uses it."""

    def __init__(self, transport: Transport, settings: Settings) -> None:
        self.transport, self.most_streams = transport, settings.limits.open_streams
        self.keys = read_tenants(settings.tenants, settings.api_key)
        self.listeners: dict[str, Listener] = {}
        self.counts: Counter[str] = Counter()

    def of(self, connection: HTTPConnection) -> "Caller":
        return Caller(self, connection.scope[TENANT])

    def fail_all(self, error: type[GuardError], message: str) -> None:
        for listener in list(self.listeners.values()):
            listener(error(message))


class Caller:
    """The transport, as one tenant has it."""

    def __init__(self, callers: Callers, tenant: Tenant) -> None:
        self._callers, self.tenant = callers, tenant

    def require_room(self) -> None:
        most = math.ceil(self.tenant.share * self._callers.most_streams)
        if self.tenant.name and self._callers.counts[self.tenant.name] >= most:
            raise TooManyStreams(f"This key already has its share of {most:,} open streams.")

    def listen(self, stream: str, listener: Listener) -> None:
        self.require_room()
        self._callers.transport.listen(stream, listener)
        self._callers.listeners[stream] = listener
        self._callers.counts[self.tenant.name] += 1

    def forget(self, stream: str) -> None:
        if self._callers.listeners.pop(stream, None):
            self._callers.counts[self.tenant.name] -= 1
            self._callers.transport.forget(stream)

    def send(self, event: Inbound) -> None:
        named = replace(event, tenant_name=self.tenant.name or None) if isinstance(event, Start) else event
        self._callers.transport.send(named)

    def close(self) -> None:
        pass
