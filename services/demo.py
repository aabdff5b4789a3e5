"""Invented answers, and how the demo plays one in a terminal."""

import re
import time
from collections.abc import Iterator
from importlib.resources import files

import msgspec
from rich.console import Console
from rich.live import Live
from rich.text import Text

from groundwire.services.report.terminal import marked_answer, printable, status_line
from groundwire.streaming.client.client import Client
from groundwire.streaming.client.gate import Withheld
from groundwire.streaming.conversation import source_texts
from groundwire.streaming.events import Outbound, Span
from groundwire.streaming.files.records import Record, summarize

REPAIR_TITLE = "A repair in mid-stream"
_WORD_SECONDS = 0.07
_SCRIPTED = "No LLM runs in this demo: the continuation is scripted. It is checked like any other text."


class Example(Record, frozen=True, kw_only=True):
    title: str
    continuation: str = ""  # scripted: what an LLM might say when asked to go on after the fault


def load_examples() -> list[Example]:
    return msgspec.json.decode(files(__package__).joinpath("examples.json").read_bytes(), type=list[Example])


def play(example: Example, guard: Client, console: Console) -> None:
    """Words appear dim, and brighten when their sentence is released."""
    _introduce(example, example.title, console)
    words = _words(example.answer, console)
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


def play_repair(example: Example, guard: Client, console: Console) -> None:
    """Sentences appear as they are released. Between them stands what the reader never sees."""
    _introduce(example, REPAIR_TITLE, console)
    items = guard.stream(
        _words(example.answer, console),
        example.sources,
        example.question,
        policy="repair",
        restart=lambda _: _words(example.continuation, console),
        repair_attempts=1,
    )
    shown, has_restarted = "", False
    events: list[Outbound] = []
    for item in items:
        shown += item.text
        if text := item.text.strip():
            console.print(Text(printable(text)))
        if item.withheld:
            console.print(_withheld(item.withheld))
            if not has_restarted:
                console.print(Text(_SCRIPTED, "italic cyan"))
            has_restarted = True
        if final := item.verdict or item.done:
            events.append(final)
    console.print(Text.assemble(("\nThe reader saw: ", "bold"), printable(shown)))
    console.print(status_line(summarize(example.id, events)))


def _withheld(withheld: Withheld) -> Text:
    marked = marked_answer(withheld.text, withheld.spans, 0)
    return Text.assemble(
        ("withheld: ", "bold red"), marked[len(withheld.text) - len(withheld.text.lstrip()) :]
    )


def _introduce(example: Example, title: str, console: Console) -> None:
    console.print()
    console.rule(Text(title, "bold"), align="left", style="dim")
    for source, text, *_ in source_texts(example.sources):
        console.print(Text.assemble((f"[{source}] ", "cyan"), (text, "dim")))
    console.print(Text(f"\n> {example.question}", "bold"))


def _words(answer: str, console: Console) -> Iterator[str]:
    for word in re.findall(r"\s*\S+", answer):
        time.sleep(_WORD_SECONDS if console.is_terminal else 0)
        yield word
