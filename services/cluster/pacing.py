"""Back-pressure on a WebSocket's caller, as Serve's queues from its proxy to a replica have no bound.

The replica tells the proxy how much it has taken, in an ASGI message of our own.
"""

import asyncio

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from groundwire.services.http.bounded_sockets import message_size

WINDOW_BYTES = 1_000_000  # on their way, beyond which the proxy reads no more
_TAKEN = "groundwire.taken"  # the message's type, and the extension's name
_MESSAGE_BYTES = 300  # what an empty one takes in a queue


class PacedSockets:
    """ASGI middleware for the proxy. It leaves alone an application that sends no receipts."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "websocket":
            await self._app(scope, receive, send)
            return
        on_their_way, has_receipts, receipt = 0, False, asyncio.Event()

        async def receive_in_turn() -> Message:
            nonlocal on_their_way
            while has_receipts and on_their_way >= WINDOW_BYTES:
                receipt.clear()
                await receipt.wait()
            message = await receive()
            on_their_way += _cost(message)
            return message

        async def pass_on(message: Message) -> None:
            nonlocal on_their_way, has_receipts
            if message["type"] == _TAKEN:
                on_their_way, has_receipts = on_their_way - message["cost"], True
                receipt.set()
            else:
                await send(message)

        extensions = {**scope.get("extensions", {}), _TAKEN: {}}
        await self._app({**scope, "extensions": extensions}, receive_in_turn, pass_on)


class Receipts:
    """ASGI middleware for the replica. The first receipt comes before the handshake ends."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        taken = 0

        async def take() -> Message:
            nonlocal taken
            message = await receive()
            taken += _cost(message)
            if taken >= WINDOW_BYTES // 4:
                cost, taken = taken, 0
                await send({"type": _TAKEN, "cost": cost})
            return message

        is_paced = _TAKEN in scope.get("extensions", {})
        if is_paced:
            await send({"type": _TAKEN, "cost": 0})
        await self._app(scope, take if is_paced else receive, send)


def _cost(message: Message) -> int:
    return _MESSAGE_BYTES + message_size(message)
