"""POST /v1/check: one record in, one result out."""

from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from groundwire.services.http.bodies import validate
from groundwire.streaming.client.client import Client
from groundwire.streaming.events import Offsets, Policy, Threshold
from groundwire.streaming.files.records import Result, parse_record


class CheckOptions(Struct, frozen=True, kw_only=True):
    """As in a `start` event."""

    policy: Policy = "flag"
    threshold: Threshold | None = None
    offsets: Offsets = "chars"


async def check(client: Client, body: dict[str, Any]) -> Result:
    options = validate(body, CheckOptions)
    return await client.submit(parse_record(body), **asdict(options)).aresult()
