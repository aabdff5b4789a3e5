"""Finds the choices in what the upstream sent. A format that is not known never passes as checked."""

from typing import Any

from groundwire.services.http.bodies import parse_object
from groundwire.services.http.errors import ApiError
from groundwire.services.http.proxy.request import MOST_CHOICES
from groundwire.streaming.events import MalformedEvent

Json = dict[str, Any]


def unknown_format() -> ApiError:
    message = "The upstream's reply is not in the Chat Completions format, so it cannot be checked."
    return ApiError(502, "bad_upstream_response", message)


def parse_reply(data: bytes | str) -> Json:
    try:
        return parse_object(data)
    except MalformedEvent:
        raise unknown_format() from None


def choices_in(reply: Json, part: str) -> list[Json]:
    """`part` holds a choice's text: `delta` or `message`."""
    choices = reply.get("choices")
    if choices is None and part == "delta" and reply.get("usage") and not reply.get("type"):
        return []
    if not isinstance(choices, list) or not all(_is_known(choice, part) for choice in choices):
        raise unknown_format()
    return choices


def _is_known(choice: object, part: str) -> bool:
    if not isinstance(choice, dict) or choice.get("index", 0) not in range(MOST_CHOICES):
        return False
    said = choice.get(part) or {}
    elsewhere = any(choice.get(name) for name in ("text", "delta", "message") if name != part)
    return not elsewhere and isinstance(said, dict) and isinstance(said.get("content"), str | None)
