"""The one LLM API that the proxy calls, and the headers that may cross it."""

import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from urllib.parse import quote

import httpx2
from starlette.requests import Request

from groundwire.services.http.errors import ApiError
from groundwire.services.provider_keys import key_headers
from groundwire.services.settings import Settings

_CONNECT_SECONDS = 10
_CALLER_ACCOUNT = ("authorization", "api-key", "x-api-key", "openai-organization", "openai-project")
_PASSED = ("anthropic-version", "anthropic-beta", "openai-beta")
_REPLY_PREFIXES: tuple[str, ...] = (
    "retry-after",
    "x-ratelimit-",
    "x-should-retry",
    "x-request-id",
    "openai-processing-ms",
)
_REPLY_PREFIXES += ("anthropic-ratelimit-", "request-id")
_log = logging.getLogger(__name__)


class Upstream:
    def __init__(self, base_url: str, settings: Settings, own_keys: Collection[str]) -> None:
        self._own_keys = own_keys
        self._base, self._settings = httpx2.URL(base_url), settings
        self._client = httpx2.AsyncClient(
            timeout=httpx2.Timeout(settings.upstream_seconds, connect=_CONNECT_SECONDS),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=64),
        )

    async def open(self, caller: Request, body: bytes) -> httpx2.Response:
        """Sends the caller's request on, with this body. Close the reply."""
        path = caller.scope["path"].removeprefix("/v1")
        if {".", ".."} & set(path.split("/")):
            raise ApiError(404, "not_guarded", "There is no such route.")
        url = self._base.copy_with(path=self._base.path.rstrip("/") + quote(path))
        passed = {name: own for name, own in caller.headers.items() if name in _PASSED and own.isascii()}
        # Made here, as the client's own requests would carry one caller's cookies for the next.
        request = httpx2.Request(
            caller.method,
            url.copy_with(params=httpx2.QueryParams(caller.url.query).merge(url.params)),
            headers={
                "content-type": _kind(caller),
                "user-agent": "groundwire",
                **passed,
                **self._account(caller),
            },
            content=body or None,
        )
        with upstream_faults():
            reply = await self._client.send(request, stream=True)
        if reply.is_redirect:
            await reply.aclose()
            raise ApiError(
                502, "upstream_failed", "The upstream redirects: set GROUNDWIRE_UPSTREAM to its final URL."
            )
        return reply

    async def close(self) -> None:
        await self._client.aclose()

    def _account(self, caller: Request) -> dict[str, str]:
        if key := self._settings.upstream_api_key:
            return key_headers(self._base, key, is_anthropic="anthropic-version" in caller.headers)
        given = {name: caller.headers[name] for name in _CALLER_ACCOUNT if name in caller.headers}
        return {
            name: value
            for name, value in given.items()
            if value.isascii() and not any(key in value for key in self._own_keys)
        }


def _kind(caller: Request) -> str:
    """curl calls any body a form."""
    kind = caller.headers.get("content-type", "")
    return kind if kind.startswith("multipart/") and kind.isascii() else "application/json"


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
