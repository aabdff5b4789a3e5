"""Tokens for SASL OAUTHBEARER."""

import base64
import json
import time
from functools import cache
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING
from urllib.error import HTTPError
from urllib.parse import quote_plus, urlencode
from urllib.request import Request, urlopen

from kafka.errors import KafkaConnectionError, SaslAuthenticationFailedError
from kafka.net.sasl.oauth import AbstractTokenProvider

if TYPE_CHECKING:
    from groundwire.streaming.log.connection import Connection

_REQUEST_SECONDS, _USUAL_LIFETIME_SECONDS = 10, 300
_USED_SHARE = 0.5  # of a token's lifetime


class _Tokens(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, connection: "Connection") -> None:
        self._connection, self._lock = connection, Lock()
        self._token, self._renew_at = "", 0.0

    def token(self) -> str:
        if self._connection.token_file:
            return Path(self._connection.token_file).read_text("utf-8").strip()
        with self._lock:
            if time.monotonic() >= self._renew_at:
                self._renew()
            return self._token

    def extensions(self) -> dict[str, str]:
        pairs = self._connection.token_extensions
        return dict(pair.split("=") for pair in pairs.split(",")) if pairs else {}

    def _renew(self) -> None:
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
                granted = json.load(reply)
            self._token = granted["access_token"]
        except (OSError, ValueError, KeyError) as error:
            if isinstance(error, HTTPError) and error.code in (400, 401, 403):
                raise SaslAuthenticationFailedError(f"kafka_token_url answered {error.code}") from None
            raise KafkaConnectionError(f"kafka_token_url gave no token: {type(error).__name__}") from None
        self._renew_at = time.monotonic() + _USED_SHARE * float(
            granted.get("expires_in", _USUAL_LIFETIME_SECONDS)
        )


@cache
def token_provider(connection: "Connection") -> AbstractTokenProvider:
    """One for all of a process's clients."""
    return _Tokens(connection)
