"""The events on the wire. They are validated here, once; inner code trusts them."""

import json
from enum import StrEnum
from typing import Annotated, Any, Literal, TypeVar, cast

import msgspec
from msgspec import Meta, Struct

from groundwire.streaming.limits import MOST_SOURCES
from groundwire.streaming.messages import Message
from groundwire.streaming.sources import plain_sources

MOST_CALLER_ID_CHARS = 256

Policy = Literal["flag", "block"]
Offsets = Literal["chars", "utf16", "utf8"]
Label = Literal["contradicted", "unsupported"]
Decider = Literal["detectors", "judge"]
Status = Literal["grounded", "flagged", "blocked", "unverified"]
StreamId = Annotated[str, Meta(min_length=1, max_length=256)]
Seq = Annotated[int, Meta(ge=0, lt=2**31)]
Threshold = Annotated[float, Meta(gt=0, le=1)]
Decoded = TypeVar("Decoded")


class Reason(StrEnum):
    """Why a stream ended `unverified`."""

    NO_SOURCES = "no_sources"
    UNSUPPORTED_LANGUAGE = "unsupported_language"
    UNSEEN_STATE = "unseen_state"
    ABORTED = "aborted"
    SEQ_GAP = "seq_gap"
    MISSING_START = "missing_start"
    SECOND_START = "second_start"
    MALFORMED_EVENT = "malformed_event"
    IDLE = "idle"
    LIFETIME_EXCEEDED = "lifetime_exceeded"
    SOURCES_TOO_LARGE = "sources_too_large"
    ANSWER_TOO_LONG = "answer_too_long"
    OVERLOADED = "overloaded"
    DETECTOR_DOWN = "detector_down"
    INTERNAL_ERROR = "internal_error"


class Source(Struct, frozen=True):
    id: str | int
    text: str | dict[str, Any] | list[Any]


class Start(Struct, frozen=True, kw_only=True, omit_defaults=True, tag="start"):
    stream: StreamId
    seq: Seq
    question: str | None = None
    sources: list[str | Source] = []
    messages: list[Message] | None = None
    pasted_context: bool = True  # whether context that a template put in a user's message is evidence
    policy: Policy = "flag"
    threshold: Threshold | None = None
    offsets: Offsets = "chars"
    word_scores: bool = False  # asks for `words` in each verdict
    continues: StreamId | None = None  # the blocked stream whose answer this one goes on with
    preceding_text: str = ""  # of that answer: what "it" refers to. It is not checked, nor counted in offsets
    caller_id: Annotated[str, Meta(max_length=MOST_CALLER_ID_CHARS)] | None = None  # for the console to show
    tenant_name: str | None = None


class Delta(Struct, frozen=True, tag="delta"):
    stream: StreamId
    seq: Seq
    text: str


class End(Struct, frozen=True, omit_defaults=True, tag="end"):
    stream: StreamId
    seq: Seq
    aborted: bool = False
    abandoned: bool = False  # nobody will read its verdicts. It may follow an `end`, and have any `seq`


class Evidence(Struct, frozen=True):
    source: str
    start: int
    end: int
    text: str


class Span(Struct, frozen=True):
    start: int
    end: int
    text: str
    label: Label
    score: float
    evidence: list[Evidence]


class Citation(Struct, frozen=True):
    start: int
    end: int
    evidence: list[Evidence]


class WordScore(Struct, frozen=True):
    start: int
    end: int
    score: float


class Alert(Struct, frozen=True, tag="alert"):
    """A provisional warning in mid-sentence. The sentence's verdict supersedes it."""

    stream: str
    start: int
    end: int
    score: float


class Verdict(Struct, frozen=True, omit_defaults=True, tag="verdict"):
    """Final, for one sentence."""

    stream: str
    seq: int
    start: int
    end: int
    release: int
    score: float
    model: str
    spans: list[Span]
    citations: list[Citation]
    words: list[WordScore] | None = None
    threshold: float | None = None  # with `words`: the stream's own, or else the model's
    decided_by: Decider | None = None  # None only in a verdict that an earlier version wrote


class Done(Struct, frozen=True, tag="done"):
    stream: str
    seq: int
    status: Status
    score: float
    release: int
    reason: str | None  # a `Reason`; readers accept ones that they do not know


class Rejected(Struct, frozen=True, tag="rejected"):
    """Where a record lies that no stream could take, and why. It quotes nothing from the record."""

    topic: str
    partition: int
    offset: int
    cause: str
    detail: str


Inbound = Start | Delta | End
Outbound = Alert | Verdict | Done


class MalformedEvent(ValueError):
    """Its message names the fault and quotes none of the user's text."""


_INBOUND = msgspec.json.Decoder(Inbound)
_OBJECT = msgspec.json.Decoder(dict[str, Any])
_OUTBOUND = msgspec.json.Decoder(Outbound)


def abandoning(stream: str) -> End:
    return End(stream, 2**31 - 1, aborted=True, abandoned=True)


def decode_inbound(data: bytes | str) -> Inbound:
    try:
        event: Inbound = decode(data, _INBOUND)
    except MalformedEvent as error:
        if "`$.sources[" not in str(error):
            raise
        fields = decode(data, _OBJECT)
        if len(fields["sources"]) > MOST_SOURCES:
            raise MalformedEvent(f"more than {MOST_SOURCES:,} sources") from None
        event = decode(encode(fields | {"sources": plain_sources(fields["sources"])}), _INBOUND)
    return event


def decode_outbound(data: bytes | str) -> Outbound:
    event: Outbound = decode(data, _OUTBOUND)
    return event


def decode(data: bytes | str, decoder: msgspec.json.Decoder[Decoded]) -> Decoded:
    try:
        try:
            return decoder.decode(data)
        except msgspec.ValidationError:
            raise
        except (msgspec.DecodeError, UnicodeEncodeError):
            # msgspec refuses half of a surrogate pair, as JavaScript sends when a delta ends in an emoji.
            decoded: Decoded = convert(json.loads(data), cast(type[Decoded], decoder.type))
            return decoded
    except msgspec.ValidationError as error:
        fault, at, place = str(error).rpartition(" - at ")
        quotes_a_value = fault.startswith("Invalid")
        raise MalformedEvent(f"Invalid value{at}{place}" if quotes_a_value else str(error)) from None
    except json.JSONDecodeError as error:
        raise MalformedEvent(f"not JSON: {error.msg} at character {error.pos}") from None
    except ValueError:
        raise MalformedEvent("not UTF-8 JSON") from None
    except RecursionError:
        raise MalformedEvent("JSON nested too deeply") from None


def convert(value: object, shape: type[Decoded]) -> Decoded:
    """msgspec raises on half of a surrogate pair in a field's name or a choice. There it becomes a `?`."""
    try:
        return msgspec.convert(value, shape)
    except UnicodeEncodeError:
        return msgspec.convert(_encodable(value), shape)


def _encodable(value: object) -> object:
    if isinstance(value, dict):  # a delta's text may lawfully end in one
        return {
            _encodable(k): v if k == "text" and isinstance(v, str) else _encodable(v)
            for k, v in value.items()
        }
    if isinstance(value, list | tuple):
        return [_encodable(item) for item in value]
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def encode(event: object) -> bytes:
    try:
        return msgspec.json.encode(event)
    except UnicodeEncodeError:  # half of a surrogate pair
        return json.dumps(msgspec.to_builtins(event), separators=(",", ":")).encode()
