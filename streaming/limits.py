"""What one engine accepts."""

import msgspec


class Limits(msgspec.Struct, frozen=True, kw_only=True):
    source_chars: int = 1_000_000  # of a stream's sources and question together
    answer_chars: int = 200_000
