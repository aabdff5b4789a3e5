"""What the verdict topic already says about a partition's streams."""

import math
from collections import OrderedDict
from collections.abc import Iterable

from groundwire.streaming.events import Done, MalformedEvent, Verdict, decode_outbound
from groundwire.streaming.log.interface import LogRecord
from groundwire.streaming.progress import UNTOLD, Progress

_REMEMBERED_STREAMS = 10_000


class History:
    def __init__(self, since: float = -math.inf) -> None:
        self.since = since  # every stream that ended after this time is in `finished`
        self.finished: OrderedDict[str, float] = OrderedDict()
        self.unfinished: dict[str, Progress] = {}

    @classmethod
    def read(cls, records: Iterable[LogRecord], now: float) -> "History":
        """`records` run without a gap to the end of a verdict partition."""
        history = cls(now)
        for record in records:
            written = record.timestamp / 1000
            history.since = min(history.since, written if record.offset else -math.inf)
            try:
                event = decode_outbound(record.value or b"")
            except MalformedEvent:
                continue
            if isinstance(event, Done):
                history.finish(event.stream, written)
            elif isinstance(event, Verdict):
                progress = history.unfinished.get(event.stream, UNTOLD)
                if event.seq == progress.seq:
                    history.unfinished[event.stream] = progress.after(event)
        return history

    def finish(self, stream: str, at: float) -> None:
        self.finished[stream] = at
        self.unfinished.pop(stream, None)

    def trim(self) -> None:
        """Only once the replay is over, as that needs all of it."""
        self.unfinished.clear()
        while len(self.finished) > _REMEMBERED_STREAMS:
            self.since = max(self.since, self.finished.popitem(last=False)[1])
