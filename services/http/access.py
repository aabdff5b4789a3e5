"""Who may call: holders of the key or, where there is none, this machine's own programs."""

from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from groundwire.services.http.errors import ApiError
from groundwire.services.settings import is_loopback
from groundwire.services.tenants import OPERATOR, TENANT, Tenant

KEY_HEADER = "x-groundwire-key"  # leaves `Authorization` free for the caller's own upstream key
SUBPROTOCOL = "groundwire"
_KEY_SUBPROTOCOL = "groundwire.key."  # then the key in hex: a browser can set no WebSocket header
_PROBES = {"/healthz", "/readyz"}
# They hold no data, and a browser has to load them before it can ask for the key.
_PAGES = {"/", "/docs", "/openapi.json"}
_PAGE_FOLDERS = ("/console/", "/docs/assets/")


class AccessControl:
    """ASGI middleware. A path is private unless it is listed above."""

    def __init__(self, app: ASGIApp, keys: Mapping[str, Tenant]) -> None:
        # By digest, so that the time of a look-up tells nothing about a key.
        self._app, self._tenants = app, {sha256(key.encode()).digest(): own for key, own in keys.items()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None if scope["type"] == "lifespan" else self._refusal(HTTPConnection(scope))
        if refusal is None:
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})  # before the handshake, this is a 403
        else:
            await refusal.response()(scope, receive, send)

    def _refusal(self, caller: HTTPConnection) -> ApiError | None:
        path = caller.scope["path"]
        if path in _PROBES:
            return None
        if not self._tenants and not _is_local(caller):
            return ApiError(403, "not_local", "Without GROUNDWIRE_API_KEY, only localhost is served.")
        if path in _PAGES or path.startswith(_PAGE_FOLDERS):
            return None
        if _is_cross_origin(caller):
            return ApiError(403, "cross_origin", "Requests from another site's pages are refused.")
        known = (self._tenants.get(sha256(key).digest()) for key in _keys(caller))
        caller.scope[TENANT] = next(filter(None, known), None) if self._tenants else OPERATOR
        if caller.scope[TENANT] is None:
            return ApiError(401, "invalid_api_key", "Send Groundwire's key as `Authorization: Bearer KEY`.")
        return None


def _is_local(caller: HTTPConnection) -> bool:
    """A page whose name was rebound to 127.0.0.1 is a local peer too, but it sends its own name as `Host`."""
    try:
        name = urlsplit("//" + caller.headers.get("host", "")).hostname or ""
    except ValueError:
        return False
    return is_loopback(name) and caller.client is not None and is_loopback(caller.client.host)


def _is_cross_origin(caller: HTTPConnection) -> bool:
    """Browsers name the page's origin on every POST and WebSocket. Schemes differ behind a TLS gateway."""
    origin, host = caller.headers.get("origin"), caller.headers.get("host", "").lower()
    return origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}")


def _keys(caller: HTTPConnection) -> list[bytes]:
    scheme, _, token = caller.headers.get("authorization", "").partition(" ")
    given = [caller.headers.get(name, "") for name in (KEY_HEADER, "x-api-key")]
    given.append(token if scheme.lower() == "bearer" else "")
    keys = [key.strip().encode("latin-1") for key in given]
    for protocol in caller.scope.get("subprotocols", ()):
        if protocol.startswith(_KEY_SUBPROTOCOL):
            with suppress(ValueError):
                keys.append(bytes.fromhex(protocol.removeprefix(_KEY_SUBPROTOCOL)))
    return keys
