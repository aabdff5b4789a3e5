"""The streams of an engine in the caller's own process."""

from groundwire.services.telemetry.stream_trace import StreamTrace, Traces
from groundwire.streaming.engine.embedded import EmbeddedTransport
from groundwire.streaming.engine.engine import Engine
from groundwire.streaming.events import Done, Inbound, Outbound
from groundwire.streaming.log.spans import TRACER
from groundwire.streaming.transport import Listener


class ObservedTransport(EmbeddedTransport):
    """A stream's span is a child of the one that is current when it is opened."""

    def __init__(self, engine: Engine, traces: Traces, *, sheds: bool = True) -> None:
        self._traces = traces
        super().__init__(engine, sheds=sheds)

    def listen(self, stream: str, listener: Listener) -> None:
        super().listen(stream, listener)
        span = TRACER.start_span("guard", attributes={"groundwire.stream": stream})
        self._traces[stream] = StreamTrace(stream, span)

    def send(self, event: Inbound) -> None:
        if trace := self._traces.get(event.stream):
            trace.receive(event)
        super().send(event)

    def _deliver(self, event: Outbound) -> None:
        if trace := self._traces.get(event.stream):
            trace.conclude(event)
            if isinstance(event, Done):
                del self._traces[event.stream]
        super()._deliver(event)
