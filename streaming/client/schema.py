"""The events' JSON Schema, for clients in other languages."""

from typing import Any

import msgspec

from groundwire.streaming.events import Inbound, Outbound


def event_schema() -> dict[str, Any]:
    """Matches any event. `$defs/Inbound` and `$defs/Outbound` match those of one topic."""
    (inbound, outbound), definitions = msgspec.json.schema_components([Inbound, Outbound])
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Groundwire event",
        "anyOf": [{"$ref": "#/$defs/Inbound"}, {"$ref": "#/$defs/Outbound"}],
        "$defs": {"Inbound": inbound, "Outbound": outbound, **definitions},
    }
