"""An answer with its spans coloured, and the evidence beneath."""

import re
from collections import Counter
from collections.abc import Sequence

from rich.text import Text

from groundwire.services.report.pieces import answer_pieces
from groundwire.streaming.events import Offsets, Span, Status
from groundwire.streaming.files.records import Result

_STATUS_STYLES = {"grounded": "green", "flagged": "yellow", "blocked": "red", "unverified": "magenta"}
_LABEL_STYLES = {"contradicted": "bold red", "unsupported": "bold yellow"}
# Control characters, the ones that reorder text, and halves of surrogate pairs.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _UNSAFE.sub(lambda found: ascii(found.group())[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def marked_answer(answer: str, spans: Sequence[Span], release: int, unit: Offsets = "chars") -> Text:
    """Text that is not released is dim."""
    marked = Text()
    for text, span, released in answer_pieces(answer, spans, release, unit):
        style = f"{_LABEL_STYLES[span.label]} underline" if span else "" if released else "dim"
        marked.append(printable(text), style)
    for span in spans:
        marked.append(f"\n  {span.label} ", _LABEL_STYLES[span.label])
        marked.append(f'"{one_line(span.text)}"').append(f" ({span.score:.2f})", "dim")
        for found in span.evidence:
            marked.append(f"\n    [{one_line(found.source)}] ", "cyan").append(one_line(found.text))
    return marked


def status_line(result: Result) -> Text:
    detail = result.reason or f"score {result.score:.2f}"
    return Text.assemble((result.status, f"bold {_STATUS_STYLES[result.status]}"), (f" ({detail})", "dim"))


def tally(statuses: Counter[Status], unread: int) -> str:
    counts = [f"{count:,} {status}" for status, count in statuses.most_common()]
    total = statuses.total()
    line = f"{total:,} record{'s' * (total != 1)} checked{': ' * bool(counts)}{', '.join(counts)}"
    return f"{line}; {unread:,} could not be read" if unread else line
