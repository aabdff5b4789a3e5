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
from groundwire.services.http.callers import Caller
from groundwire.services.http.endings import SERVICE_RESTART
from groundwire.services.settings import Settings
from groundwire.services.tenants import NotAllowed
from groundwire.streaming.client.errors import GuardError, ShuttingDown, TransportError, VerdictTimeout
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

MOST_OPEN_STREAMS = 256
_IDLE_CHECK_SECONDS = 0.1
_REMEMBERED_STREAMS = 4096
_MESSAGE_TOO_BIG = 1009


class Rejection(Struct, frozen=True, tag="error"):
    """A message was not understood. The connection and its other streams go on."""

    stream: str | None
    message: str


class _Addressed(Struct):
    stream: StreamId


class _Chosen(Struct):
    policy: str | None = None  # unlike a `Start`, it tells whether the caller named one


_ADDRESSED, _CHOSEN = msgspec.json.Decoder(_Addressed), msgspec.json.Decoder(_Chosen)


class _Lane:
    """One of the caller's streams. The engine knows it by a random id, so no caller can name another's."""

    def __init__(self) -> None:
        self.id = uuid4().hex
        self.sequencer = Sequencer()
        self.sent_seq, self.ended = -1, False
        self.timer: asyncio.TimerHandle | None = None


class StreamsSocket:
    """One connection."""

    def __init__(self, socket: WebSocket, caller: Caller, settings: Settings, closing: asyncio.Event) -> None:
        """Once `closing` is set it takes no new stream, and closes when the open ones have ended."""
        self._socket, self._caller, self._settings, self._closing = socket, caller, settings, closing
        self._loop = asyncio.get_running_loop()
        self._lanes: dict[str, _Lane] = {}
        self._finished: OrderedDict[str, str] = OrderedDict()  # their late deltas get no second `done`
        self._outbox: asyncio.Queue[bytes | tuple[int, str]] = asyncio.Queue()  # events, and how to close

    async def run(self) -> None:
        offered = self._socket.scope.get("subprotocols", ())
        await self._socket.accept(SUBPROTOCOL if SUBPROTOCOL in offered else None)
        tasks = [
            asyncio.create_task(own) for own in (self._read_all(), self._write(), self._close_when_idle())
        ]
        try:
            await next(asyncio.as_completed(tasks[:2]))
        finally:
            for task in tasks:
                task.cancel()
            for name in list(self._lanes):
                self._close(name)

    async def _read_all(self) -> None:
        while (message := await self._socket.receive())["type"] == "websocket.receive":
            data = message.get("bytes") or (message.get("text") or "").encode()
            if len(data) > (most := self._settings.body_bytes):
                self._outbox.put_nowait((_MESSAGE_TOO_BIG, f"a message may have at most {most:,} bytes"))
                await asyncio.Future()  # until it is sent
            self._read(data)

    async def _close_when_idle(self) -> None:
        await self._closing.wait()
        while self._lanes:
            await asyncio.sleep(_IDLE_CHECK_SECONDS)
        self._outbox.put_nowait((SERVICE_RESTART, "the service is shutting down"))

    def _post(self, event: Outbound | Rejection) -> None:
        self._outbox.put_nowait(encode(event))

    async def _write(self) -> None:
        """It never waits for the caller: `BoundedSockets` holds what is unread."""
        with suppress(WebSocketDisconnect):
            while isinstance(data := await self._outbox.get(), bytes):
                await self._socket.send_text(data.decode())
            await self._socket.close(*data)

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
            if len(self._lanes) >= MOST_OPEN_STREAMS or self._closing.is_set():
                reason = ShuttingDown.reason if self._closing.is_set() else Reason.OVERLOADED.value
                self._give_up(name, self._lanes.setdefault(name, _Lane()), reason)
                return
        try:
            self._forward(self._as_allowed(event, data) if isinstance(event, Start) else event)
        except NotAllowed as error:
            self._reject(data, str(error), "not_allowed")
        except GuardError as error:
            self._deliver(name, self._lanes[name], error)

    def _as_allowed(self, start: Start, data: bytes) -> Start:
        policy = decode(data, _CHOSEN).policy if self._caller.tenant.name else start.policy
        chosen = self._caller.tenant.choose_scoring(policy, start.threshold)
        caller_id = start.caller_id or start.stream
        return replace(
            start, **chosen, caller_id=caller_id, continues=self._finished.get(start.continues or "")
        )

    def _reject(self, data: bytes, message: str, reason: str = Reason.MALFORMED_EVENT.value) -> None:
        name = None
        with suppress(MalformedEvent):
            name = decode(data, _ADDRESSED).stream
        self._post(Rejection(name, message))
        if name is not None and (name in self._lanes or name not in self._finished):
            self._give_up(name, self._lanes.setdefault(name, _Lane()), reason)

    def _forward(self, event: Inbound) -> None:
        name = event.stream
        if not (lane := self._lanes.get(name)):
            lane = self._lanes[name] = _Lane()
            self._caller.listen(lane.id, partial(self._hear, name, lane))
        self._caller.send(replace(event, stream=lane.id))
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
                self._caller.send(End(lane.id, lane.sent_seq + 1, aborted=True))
        self._caller.forget(lane.id)
        self._finished[name] = lane.id
        if len(self._finished) > _REMEMBERED_STREAMS:
            self._finished.popitem(last=False)
