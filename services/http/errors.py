"""Errors in the shape that OpenAI's SDKs read."""

import logging
from http import HTTPStatus

from msgspec import Struct
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import Response

from groundwire.services.tenants import NotAllowed
from groundwire.streaming.client.errors import (
    EventTooLarge,
    GuardError,
    ProviderError,
    ShuttingDown,
    TooManyStreams,
    VerdictTimeout,
)
from groundwire.streaming.events import encode
from groundwire.streaming.files.records import MalformedRecord

_log = logging.getLogger(__name__)


class Fault(Struct, frozen=True):
    message: str
    type: str
    code: str


class ErrorBody(Struct, frozen=True):
    error: Fault


class ApiError(Exception):
    """Its message goes to the caller, so it holds no key and no address."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        kind = "server_error" if status >= 500 else "invalid_request_error"
        self.body = ErrorBody(Fault(message, kind, code))

    def response(self) -> Response:
        challenge = {"www-authenticate": "Bearer"} if self.status == 401 else None
        return Response(encode(self.body), self.status, challenge, "application/json")


EXPECTED_ERRORS = (ApiError, GuardError, MalformedRecord, NotAllowed, HTTPException)


def as_api_error(error: Exception) -> ApiError:
    """For one of the `EXPECTED_ERRORS`."""
    match error:
        case ApiError():
            return error
        case MalformedRecord():
            return ApiError(400, "invalid_field", str(error))
        case NotAllowed():
            return ApiError(403, "not_allowed", str(error))
        case HTTPException():
            status = HTTPStatus(error.status_code)
            return ApiError(
                status.value, status.name.lower(), f"{status.phrase}. The routes are listed at /docs."
            )
        case TooManyStreams():
            return ApiError(429, error.reason, str(error))
        case ShuttingDown():
            return ApiError(503, error.reason, str(error))
        case EventTooLarge():
            return ApiError(413, error.reason, str(error))
        case ProviderError():
            return ApiError(502, "bad_upstream_response", f"The upstream's reply is unusable: {error}")
        case VerdictTimeout():
            return ApiError(504, error.reason, str(error))
    _log.warning("the detector cannot be reached: %s", error)
    return ApiError(503, "unreachable", "The detector cannot be reached, so nothing more is checked.")


async def respond_to_error(_: HTTPConnection, error: Exception) -> Response:
    response = as_api_error(error).response()
    response.headers.update(error.headers or {} if isinstance(error, HTTPException) else {})
    return response
