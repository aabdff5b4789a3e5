"""What the gate needs to know of an API's format. One that is not known never passes as checked."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from groundwire.services.http.bodies import parse_object
from groundwire.services.http.errors import ApiError, ErrorBody
from groundwire.streaming.events import MalformedEvent, encode
from groundwire.streaming.messages import Message

Json = dict[str, Any]


class Asked(NamedTuple):
    """A request, in the terms that all the APIs share."""

    messages: list[Message]
    schemas: dict[str, Json]  # of the tools' arguments, by tool
    answers: int = 1
    is_whole: bool = True  # False if it refers to something that only the upstream can see


class Piece(NamedTuple):
    """What an event of a stream is, besides its text."""

    place: Hashable = None  # the part of the answer that its text belongs to
    has_call: bool = False
    is_last: bool = False  # it waits for the result


@dataclass
class Call:
    name: str = ""
    arguments: str = ""  # JSON


def unknown_format() -> ApiError:
    message = "The upstream's reply is not in this API's format, so it cannot be checked."
    return ApiError(502, "bad_upstream_response", message)


def parse_reply(data: bytes | str) -> Json:
    try:
        return parse_object(data)
    except MalformedEvent:
        raise unknown_format() from None


def as_json_text(value: object) -> str:
    return value if isinstance(value, str) else encode(value).decode() if value else ""


class Codec(ABC):
    """An instance follows one answer. A method that meets another shape may raise anything in `MISREAD`."""

    MISREAD = (AttributeError, KeyError, TypeError, IndexError)
    path: ClassVar[str]
    ending: ClassVar[bytes] = b""

    def __init__(self, index: int = 0) -> None:
        self.index = index
        self.calls: dict[Hashable, Call] = {}
        self.unchecked: set[str] = set()  # the kinds of content that pass unread

    @staticmethod
    @abstractmethod
    def read_request(body: Json) -> Asked: ...

    # A whole reply.

    @staticmethod
    def split(reply: Json) -> list[Json]:
        """Its answers."""
        return [reply]

    @staticmethod
    def join(reply: Json, answers: Sequence[Json]) -> Json:
        return answers[0]

    @abstractmethod
    def read_whole(self, answer: Json) -> str:
        """Its text."""

    @abstractmethod
    def cut(self, answer: Json, shown: str) -> Json:
        """With only that much of its text, no tool calls, and the API's sign of a guardrail's stop."""

    # A stream.

    @staticmethod
    @abstractmethod
    def route(event: Json) -> list[tuple[int, Json]]:
        """The event for each answer that it belongs to."""

    @staticmethod
    @abstractmethod
    def failure(event: Json) -> Json | None:
        """If it is the upstream's error: the same, with no answer text."""

    @staticmethod
    def error_event(body: ErrorBody) -> Json:
        fault = body.error
        return {"type": "error", "code": fault.code, "message": fault.message, "param": None, "error": fault}

    @staticmethod
    def frame(event: Json) -> bytes:
        name = "".join(str(event.get("type", "error")).split())
        return b"event: " + name.encode(errors="replace") + b"\ndata: " + encode(event) + b"\n\n"

    def prepare(self, event: Json) -> list[Json]:
        """As events whose text can be taken out of them."""
        return [event]

    @abstractmethod
    def read(self, event: Json) -> Piece: ...

    @abstractmethod
    def text_event(self, event: Json, text: str, note: object) -> Json:
        """Carries released text, and perhaps an alert or verdict, to the place of the upstream's event."""

    @abstractmethod
    def rest(self, event: Json) -> Json | None:
        """What is left to send of it once its text is out."""

    def note_event(self, note: object) -> Json | None:
        """Where the API has room for a note outside any text."""
        return None

    def sending(self, event: Json) -> Json:
        """Each event goes through here on its way to the caller."""
        return event

    @abstractmethod
    def closing(self, last: Sequence[Json], result: Json, *, cut: bool) -> list[Json]:
        """`last` are the upstream's own closing events, if they came."""
