"""A streaming guardrail. Importing it loads neither torch nor Ray."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from groundwire.services.guard import Guard
    from groundwire.streaming.client.errors import (
        EventTooLarge,
        GuardError,
        ProviderError,
        TransportError,
        VerdictTimeout,
    )
    from groundwire.streaming.client.gate import Item, Withheld
    from groundwire.streaming.client.repair import Repair
    from groundwire.streaming.events import Alert, Citation, Done, Evidence, Source, Span, Verdict
    from groundwire.streaming.files.records import Result

__all__ = [
    "Alert",
    "Citation",
    "Done",
    "EventTooLarge",
    "Evidence",
    "Guard",
    "GuardError",
    "Item",
    "ProviderError",
    "Repair",
    "Result",
    "Source",
    "Span",
    "TransportError",
    "Verdict",
    "VerdictTimeout",
    "Withheld",
]

# On first use, so that a command or a replica pays only for what it imports.
_HOMES = (
    "streaming.events",
    "streaming.files.records",
    "streaming.client.errors",
    "streaming.client.repair",
    "services.guard",
)


def __getattr__(name: str) -> Any:
    for home in _HOMES if name in __all__ else ():
        if found := getattr(import_module(f"{__name__}.{home}"), name, None):
            return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
