"""Tokens for SASL OAUTHBEARER."""

import base64
import math
from functools import cache
from http.client import HTTPException
from pathlib import Path
from threading import Lock
from time import time
from typing import TYPE_CHECKING
from urllib.error import HTTPError
from urllib.parse import quote_plus, urlencode
from urllib.request import Request, urlopen

import msgspec
from kafka.errors import KafkaConnectionError, SaslAuthenticationFailedError
from kafka.net.sasl.oauth import AbstractTokenProvider

if TYPE_CHECKING:
    from groundwire.streaming.log.connection import Connection

# A request holds up the client's I/O thread, and with it an Analyzer's heartbeats.
_REQUEST_SECONDS = 3
_USUAL_LIFETIME_SECONDS = 300
_USED_SHARE = 0.5  # of a token's lifetime, before a new one is asked for


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = _USUAL_LIFETIME_SECONDS


class _Tokens(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, connection: "Connection") -> None:
        self._connection, self._lock = connection, Lock()
        self._token, self._renew_at, self._expires_at = "", -math.inf, -math.inf

    def token(self) -> str:
        if self._connection.token_file:
            return Path(self._connection.token_file).read_text("utf-8").strip()
        with self._lock:
            if (now := time()) >= self._renew_at:
                try:
                    grant = self._request()
                    self._token, self._expires_at = grant.access_token, now + grant.expires_in
                except KafkaConnectionError:
                    if time() >= self._expires_at:
                        raise
                self._renew_at = now + _USED_SHARE * (self._expires_at - now)
            return self._token

    def extensions(self) -> dict[str, str]:
        pairs = self._connection.token_extensions
        return dict(pair.split("=") for pair in pairs.split(",")) if pairs else {}

    def _request(self) -> _Grant:
        """By the client credentials grant of RFC 6749."""
        own = self._connection
        form = {"grant_type": "client_credentials"} | ({"scope": own.token_scope} if own.token_scope else {})
        request = Request(str(own.token_url), urlencode(form).encode())
        credentials = f"{quote_plus(own.username or '')}:{quote_plus(own.password or '')}"
        request.add_unredirected_header(
            "Authorization", f"Basic {base64.b64encode(credentials.encode()).decode()}"
        )
        try:
            with urlopen(request, timeout=_REQUEST_SECONDS) as reply:
                # Not strict, as some providers send `expires_in` as a string.
                return msgspec.json.decode(reply.read(), type=_Grant, strict=False)
        except (OSError, HTTPException, msgspec.DecodeError) as error:
            if isinstance(error, HTTPError) and error.code < 500 and error.code not in (408, 429):
                raise SaslAuthenticationFailedError(f"kafka_token_url answered {error.code}") from None
            raise KafkaConnectionError(f"kafka_token_url gave no token: {error}") from None


@cache
def token_provider(connection: "Connection") -> AbstractTokenProvider:
    """One for all of a process's clients."""
    return _Tokens(connection)
