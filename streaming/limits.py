"""What one engine accepts."""

from typing import Annotated

from msgspec import Meta, Struct

MOST_SOURCES = 20_000  # of a stream; as many messages
MOST_ID_CHARS = 1_000  # of a source, as each piece of evidence repeats it

Count = Annotated[int, Meta(ge=1)]
Seconds = Annotated[float, Meta(gt=0, le=86_400)]


class Limits(Struct, frozen=True, kw_only=True):
    source_chars: Annotated[
        Count, Meta(description="The most characters in a stream's sources, question and messages.")
    ] = 1_000_000
    answer_chars: Annotated[Count, Meta(description="The most characters in an answer.")] = 200_000
    open_streams: Annotated[Count, Meta(description="The most streams that one engine holds open.")] = 2_000
    open_source_chars: Annotated[
        Count, Meta(description="The most characters in the sources of all an engine's open streams.")
    ] = 64_000_000
    idle_seconds: Annotated[Seconds, Meta(description="A stream that is silent for this long ends.")] = 120.0
    lifetime_seconds: Annotated[
        Seconds, Meta(description="A stream that is still being written after this long ends.")
    ] = 1_800.0
    overload_seconds: Annotated[
        Seconds, Meta(description="A stream that has waited this long for room is shed.")
    ] = 60.0
