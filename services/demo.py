"""Invented answers, and how the demo plays one in a terminal."""

import re
import time
from collections.abc import Iterator
from importlib.resources import files

import msgspec
from rich.console import Console
from rich.live import Live
from rich.text import Text

from groundwire.services.report.terminal import marked_answer, status_line
from groundwire.streaming.client.client import Client
from groundwire.streaming.conversation import source_texts
from groundwire.streaming.events import Outbound, Span
from groundwire.streaming.files.records import Record, summarize

_WORD_SECONDS = 0.07


class Example(Record, frozen=True, kw_only=True):
    title: str


def load_examples() -> list[Example]:
    return msgspec.json.decode(files(__package__).joinpath("examples.json").read_bytes(), type=list[Example])


def play(example: Example, guard: Client, console: Console) -> None:
    """Words appear dim, and brighten when their sentence is released."""
    console.print()
    console.rule(Text(example.title, "bold"), align="left", style="dim")
    for source, text, *_ in source_texts(example.sources):
        console.print(Text.assemble((f"[{source}] ", "cyan"), (text, "dim")))
    console.print(Text(f"\n> {example.question}", "bold"))
    words = _words(example.answer, _WORD_SECONDS if console.is_terminal else 0)
    shown, release = "", 0
    spans: list[Span] = []
    events: list[Outbound] = []
    with Live(console=console, auto_refresh=False, transient=True) as live:
        for item in guard.stream(words, example.sources, example.question, mode="pass_through"):
            shown += item.text
            spans += item.spans
            if final := item.verdict or item.done:
                events.append(final)
                release = final.release
            live.update(marked_answer(shown, spans, release), refresh=True)
    console.print(marked_answer(shown, spans, release))
    console.print(status_line(summarize(example.id, events)))


def _words(answer: str, pause: float) -> Iterator[str]:
    for word in re.findall(r"\s*\S+", answer):
        time.sleep(pause)
        yield word
