"""JSON in and out."""

from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from groundwire.services.http.errors import ApiError
from groundwire.streaming.events import MalformedEvent, decode, encode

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
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise ApiError(400, "invalid_field", str(error)) from None


def json_response(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(encode(value), status, headers, "application/json")
