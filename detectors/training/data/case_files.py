"""Reads a TOML file of cases: sources or a conversation, with answer templates."""

import json
import tomllib
from collections.abc import Callable, Iterator
from importlib.resources.abc import Traversable

import msgspec

from groundwire.detectors.training.data.examples import Change, Example, draw
from groundwire.detectors.training.data.templates import Template, Variant
from groundwire.streaming.conversation import read_conversation
from groundwire.streaming.messages import Function, Message, ToolCall


class _Case(msgspec.Struct, kw_only=True):
    system: str = ""
    history: list[str] = []  # "user: ..." and "assistant: ...", oldest first
    question: str
    retrieved: list[str] = []  # names of the file's chunks
    sources: list[str] = []
    tools: list[str] = []  # JSON with `tool`, `arguments` and `result`
    answers: list[str]
    evidence: str = ""  # the source text that shows the fault


class _File(msgspec.Struct):
    case: list[_Case]
    chunks: dict[str, str] = {}


def read_cases(
    path: Traversable, task: str, variants: Callable[[Template], list[Variant]]
) -> Iterator[Example]:
    file = msgspec.convert(tomllib.loads(path.read_text("utf-8-sig")), _File)
    for number, case in enumerate(file.case):
        group = f"{path.name.removesuffix('.toml')}-{number}"
        if missing := set(case.retrieved) - file.chunks.keys():
            raise ValueError(f"case {number + 1} retrieves `{min(missing)}`, which is not under [chunks]")
        sources = (*(file.chunks[name] for name in case.retrieved), *case.sources)
        # Agents give a call either apart from its result or inside it, so the training cases have both.
        messages = tuple(_messages(case, apart=not case.evidence and draw(group) < 0.5))
        shown = tuple(
            Change(source.id, at, at + len(case.evidence))
            for source in read_conversation(sources, None, messages).sources
            if case.evidence and (at := source.text.find(case.evidence)) >= 0
        )
        answers = (variant for text in case.answers for variant in variants(Template(text)))
        for place, (answer, spans) in enumerate(answers):
            yield Example(
                id=f"{group}-{place}",
                task=task,
                group=group,
                sources=sources,
                messages=messages,
                answer=answer,
                spans=spans,
                changes=shown if spans else (),
            )


def _messages(case: _Case, *, apart: bool) -> Iterator[Message]:
    if case.system:
        yield Message("system", case.system)
    for line in case.history:
        role, _, text = line.partition(": ")
        yield Message(role, text)
    yield Message("user", case.question)
    for number, text in enumerate(case.tools):
        call = json.loads(text) if apart else {}
        if "result" in call:
            function = Function(call["tool"], json.dumps(call.get("arguments", {}), ensure_ascii=False))
            yield Message("assistant", tool_calls=(ToolCall(str(number), function),))
            text = json.dumps(call["result"], ensure_ascii=False)
        yield Message("tool", text, tool_call_id=str(number))
