"""JSON in and out."""

import asyncio
from collections.abc import Coroutine, Mapping
from typing import Any, TypeVar

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive

from groundwire.services.http.errors import ApiError
from groundwire.streaming.events import MalformedEvent, convert, decode, encode

Valid = TypeVar("Valid")
_OBJECT = msgspec.json.Decoder(dict[str, Any])


def parse_object(data: bytes | str) -> dict[str, Any]:
    """Raises `MalformedEvent`."""
    return decode(data, _OBJECT)


async def read_body(request: Request, limit: int) -> bytes:
    too_large = ApiError(413, "body_too_large", f"A body may have at most {limit:,} bytes.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    try:
        async for part in request.stream():
            body += part
            if len(body) > limit:
                raise too_large
    except ClientDisconnect:
        raise ApiError(400, "malformed_body", "The body was cut short.") from None
    return bytes(body)


def as_object(body: bytes) -> dict[str, Any]:
    try:
        return parse_object(body)
    except MalformedEvent as error:
        raise ApiError(400, "malformed_body", f"The body must be one JSON object: {error}") from None


def validate(value: object, shape: type[Valid]) -> Valid:
    try:
        return convert(value, shape)
    except msgspec.ValidationError as error:
        raise ApiError(400, "invalid_field", str(error)) from None
    except RecursionError:
        raise ApiError(400, "invalid_field", "JSON nested too deeply") from None


def json_response(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(encode(value), status, headers, "application/json")


async def caller_left(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


async def while_caller_waits(request: Request, work: Coroutine[Any, Any, Valid]) -> Valid:
    """Cancels the work if the caller leaves. The body must have been read."""
    task, left = asyncio.create_task(work), asyncio.create_task(caller_left(request.receive))
    try:
        await asyncio.wait([task, left], return_when=asyncio.FIRST_COMPLETED)
        if not task.done():
            raise ApiError(499, "caller_left", "The caller has left.")
        return task.result()
    finally:
        task.cancel()
        left.cancel()
