"""The one LLM API that the proxy calls, and the headers that may cross it."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import httpx2

from groundwire.services.http.errors import ApiError
from groundwire.services.settings import Settings
from groundwire.streaming.events import encode

_CONNECT_SECONDS = 10
_CALLER_ACCOUNT = ("authorization", "api-key", "openai-organization", "openai-project")
_REPLY_PREFIXES = ("retry-after", "x-ratelimit-", "x-should-retry", "x-request-id", "openai-processing-ms")
_log = logging.getLogger(__name__)


class Upstream:
    def __init__(self, base_url: str, settings: Settings) -> None:
        self._base, self._settings = httpx2.URL(base_url), settings
        self._client = httpx2.AsyncClient(
            timeout=httpx2.Timeout(settings.upstream_seconds, connect=_CONNECT_SECONDS),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=64),
        )

    async def open(
        self, path: str, caller: Mapping[str, str], body: dict[str, Any] | None
    ) -> httpx2.Response:
        """A POST, or a GET without `body`. Close the reply."""
        # Made here, as the client's own requests would carry one caller's cookies for the next.
        request = httpx2.Request(
            "GET" if body is None else "POST",
            self._base.copy_with(path=self._base.path.rstrip("/") + path),
            headers={"content-type": "application/json", "user-agent": "groundwire", **self._account(caller)},
            content=None if body is None else encode(body),
        )
        with upstream_faults():
            return await self._client.send(request, stream=True)

    async def close(self) -> None:
        await self._client.aclose()

    def _account(self, caller: Mapping[str, str]) -> dict[str, str]:
        if self._settings.upstream_api_key:
            return {"authorization": f"Bearer {self._settings.upstream_api_key}"}
        own_key = self._settings.api_key
        given = {name: caller[name] for name in _CALLER_ACCOUNT if name in caller}
        return {
            name: value
            for name, value in given.items()
            if value.isascii() and not (own_key and own_key in value)
        }


def reply_headers(reply: httpx2.Response) -> dict[str, str]:
    """Those that tell a caller when to retry, and which request to ask the provider about."""
    return {
        name: value
        for name, value in reply.headers.items()
        if name.startswith(_REPLY_PREFIXES) and value.isascii()
    }


async def read_whole(reply: httpx2.Response) -> bytes:
    try:
        with upstream_faults():
            return await reply.aread()
    finally:
        await reply.aclose()


@contextmanager
def upstream_faults() -> Iterator[None]:
    try:
        yield
    except httpx2.TimeoutException:
        raise ApiError(504, "upstream_timeout", "The upstream did not answer in time.") from None
    except httpx2.HTTPError as error:
        kind = type(error).__name__
        _log.warning("the call to the upstream failed with %s", kind)
        raise ApiError(502, "upstream_failed", f"The call to the upstream failed ({kind}).") from None
