"""WS /v1/streams: the contract's events, in and out, for any number of streams."""

import asyncio
from collections import OrderedDict
from contextlib import suppress
from functools import partial
from uuid import uuid4

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from starlette.websockets import WebSocket, WebSocketDisconnect

from groundwire.services.http.access import SUBPROTOCOL
from groundwire.services.settings import Settings
from groundwire.streaming.client.errors import GuardError, TransportError, VerdictTimeout
from groundwire.streaming.client.sequencer import Sequencer
from groundwire.streaming.events import (
    End,
    Inbound,
    MalformedEvent,
    Outbound,
    Reason,
    Start,
    StreamId,
    decode,
    decode_inbound,
    encode,
)
from groundwire.streaming.transport import Transport

MOST_OPEN_STREAMS = 256
MOST_UNSENT_BYTES = 16_000_000
_REMEMBERED_STREAMS = 4096
_POLICY_VIOLATION, _MESSAGE_TOO_BIG = 1008, 1009


class Rejection(Struct, frozen=True, tag="error"):
    """A message was not understood. The connection and its other streams go on."""

    stream: str | None
    message: str


class _Addressed(Struct):
    stream: StreamId


_ADDRESSED = msgspec.json.Decoder(_Addressed)


class _Lane:
    """One of the caller's streams. The engine knows it by a random id, so no caller can name another's."""

    def __init__(self) -> None:
        self.id = uuid4().hex
        self.sequencer = Sequencer()
        self.sent_seq, self.ended = -1, False
        self.timer: asyncio.TimerHandle | None = None


class StreamsSocket:
    """One connection."""

    def __init__(self, socket: WebSocket, transport: Transport, settings: Settings) -> None:
        self._socket, self._transport, self._settings = socket, transport, settings
        self._loop = asyncio.get_running_loop()
        self._lanes: dict[str, _Lane] = {}
        self._finished: OrderedDict[str, None] = OrderedDict()  # their late deltas get no second `done`
        self._outbox: asyncio.Queue[bytes] = asyncio.Queue()
        self._unsent_bytes = 0

    async def run(self) -> None:
        offered = self._socket.scope.get("subprotocols", ())
        await self._socket.accept(SUBPROTOCOL if SUBPROTOCOL in offered else None)
        writer = asyncio.create_task(self._write())
        try:
            refusal = await self._read_all()
        finally:
            writer.cancel()
            for name in list(self._lanes):
                self._close(name)
        if refusal:  # last, as it waits for a caller that does not read
            with suppress(WebSocketDisconnect):
                await self._socket.close(*refusal)

    async def _read_all(self) -> tuple[int, str] | None:
        """Until the caller leaves, or passes a limit: then the code and the reason to close with."""
        while (message := await self._socket.receive())["type"] == "websocket.receive":
            data = message.get("bytes") or (message.get("text") or "").encode()
            if len(data) > self._settings.body_bytes:
                return _MESSAGE_TOO_BIG, f"a message may have at most {self._settings.body_bytes:,} bytes"
            if self._unsent_bytes > MOST_UNSENT_BYTES:
                return _POLICY_VIOLATION, f"more than {MOST_UNSENT_BYTES:,} bytes of events are unread"
            self._read(data)
        return None

    def _post(self, event: Outbound | Rejection) -> None:
        data = encode(event)
        self._unsent_bytes += len(data)
        self._outbox.put_nowait(data)

    async def _write(self) -> None:
        with suppress(WebSocketDisconnect):
            while True:
                data = await self._outbox.get()
                await self._socket.send_text(data.decode())
                self._unsent_bytes -= len(data)

    def _read(self, data: bytes) -> None:
        try:
            event = decode_inbound(data)
        except MalformedEvent as error:
            self._reject(data, str(error))
            return
        name = event.stream
        if name not in self._lanes:
            if name in self._finished and not isinstance(event, Start):
                return
            if len(self._lanes) >= MOST_OPEN_STREAMS:
                self._give_up(name, self._lanes.setdefault(name, _Lane()), Reason.OVERLOADED.value)
                return
        try:
            self._forward(event)
        except GuardError as error:
            self._deliver(name, self._lanes[name], error)

    def _reject(self, data: bytes, message: str) -> None:
        name = None
        with suppress(MalformedEvent):
            name = decode(data, _ADDRESSED).stream
        self._post(Rejection(name, message))
        if name is not None and (name in self._lanes or name not in self._finished):
            self._give_up(name, self._lanes.setdefault(name, _Lane()), Reason.MALFORMED_EVENT.value)

    def _forward(self, event: Inbound) -> None:
        name = event.stream
        if not (lane := self._lanes.get(name)):
            lane = self._lanes[name] = _Lane()
            self._transport.listen(lane.id, partial(self._hear, name, lane))
        self._transport.send(replace(event, stream=lane.id))
        lane.sent_seq = max(lane.sent_seq, event.seq)
        lane.ended |= isinstance(event, End)
        self._restart_timer(name, lane)

    def _hear(self, name: str, lane: _Lane, event: Outbound | Exception) -> None:
        """On the transport's thread."""
        self._loop.call_soon_threadsafe(self._deliver, name, lane, event)

    def _deliver(self, name: str, lane: _Lane, event: Outbound | Exception) -> None:
        if self._lanes.get(name) is not lane:
            return
        if isinstance(event, Exception):
            self._give_up(name, lane, (event if isinstance(event, GuardError) else TransportError).reason)
            return
        for fresh in lane.sequencer.accept(event):
            self._post(replace(fresh, stream=name))
            self._restart_timer(name, lane)
        if lane.sequencer.done:
            self._close(name)

    def _give_up(self, name: str, lane: _Lane, reason: str) -> None:
        self._deliver(name, lane, lane.sequencer.told.done(name, reason))

    def _restart_timer(self, name: str, lane: _Lane) -> None:
        """Before `end`, silence may be the caller's, and the engine's idle limit speaks first."""
        seconds = self._settings.verdict_seconds + (0 if lane.ended else self._settings.limits.idle_seconds)
        if lane.timer:
            lane.timer.cancel()
        lane.timer = self._loop.call_later(seconds, self._give_up, name, lane, VerdictTimeout.reason)

    def _close(self, name: str) -> None:
        lane = self._lanes.pop(name)
        if lane.timer:
            lane.timer.cancel()
        if lane.sent_seq >= 0 and not lane.ended:
            with suppress(GuardError):
                self._transport.send(End(lane.id, lane.sent_seq + 1, aborted=True))
        self._transport.forget(lane.id)
        self._remember(name)

    def _remember(self, name: str) -> None:
        self._finished[name] = None
        if len(self._finished) > _REMEMBERED_STREAMS:
            self._finished.popitem(last=False)
