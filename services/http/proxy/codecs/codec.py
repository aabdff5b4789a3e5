"""What the gate needs to know of an API's format. One that is not known never passes as checked."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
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
    fields: Json = field(default_factory=dict)  # the rest of it, in the API's own form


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
    guardrail_stop: ClassVar[Json]  # the fields that say that a reply was cut

    def __init__(self, index: int = 0) -> None:
        self.index = index
        self.calls: dict[Hashable, Call] = {}
        self.unchecked: set[str] = set()  # the kinds of content that pass unread
        self.stop: Json = {}  # the fields that say why the upstream ended it

    @staticmethod
    @abstractmethod
    def read_request(body: Json) -> Asked: ...

    @staticmethod
    def with_turns(body: Json, turns: Sequence[Json]) -> Json:
        """The request for one answer to a conversation that goes on with these."""
        return {name: own for name, own in body.items() if name != "n"} | {
            "messages": [*body["messages"], *turns]
        }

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
    def rewrite(self, answer: Json, shown: str, calls: Sequence[Call], stop: Json) -> Json:
        """With that text and those calls in place of its own."""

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
    def closing(self, last: Sequence[Json], result: Json) -> list[Json]:
        """The upstream's own closing events, with the result."""

    # A stream that has parted from the upstream's. Send each event before asking for the next.

    @abstractmethod
    def say(self, text: str, note: object) -> Iterator[Json]:
        """Adds text to the open part of the answer, or to a new one."""

    @abstractmethod
    def finish(self, calls: Sequence[Call], stop: Json, usage: Json | None, result: Json) -> Iterator[Json]:
        """Closes what is open, adds the calls, and ends the answer. Without `usage`, it is the upstream's."""

    def usage_event(self, usage: Json) -> Json | None:
        """Where the API has one of its own for that."""
        return None


def share_out(shown: str, texts: Sequence[str]) -> list[str]:
    """The text cut as those parts were. The last takes all that is left."""
    ends = [*accumulate(map(len, texts[:-1]), initial=0), len(shown)]
    return [shown[start:end] for start, end in pairwise(ends)]
