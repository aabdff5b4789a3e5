"""POST /v1/check: one record in, one result out."""

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response

from groundwire.services.http.bodies import as_object, json_response, read_body, validate, while_caller_waits
from groundwire.services.http.callers import Caller
from groundwire.services.settings import Settings
from groundwire.streaming.client.client import Client
from groundwire.streaming.events import Offsets, Policy, Threshold
from groundwire.streaming.files.records import parse_record


class CheckOptions(Struct, frozen=True, kw_only=True):
    """As in a `start` event."""

    policy: Policy | None = None
    threshold: Threshold | None = None
    offsets: Offsets = "chars"


async def check(request: Request, caller: Caller, settings: Settings) -> Response:
    body = as_object(await read_body(request, settings.body_bytes))
    options = validate(body, CheckOptions)
    chosen = caller.tenant.choose_scoring(options.policy, options.threshold)
    client = Client(caller, timeout=settings.verdict_seconds)
    pending = client.submit(parse_record(body), offsets=options.offsets, **chosen)
    try:
        result = await while_caller_waits(request, pending.aresult())
    finally:
        pending.abandon()
    return json_response(result, headers={"x-groundwire-stream": pending.stream})
