"""Finds the context that a RAG template pasted into a user's message."""

from typing import NamedTuple

import regex

_TAG = regex.compile(r"(?i)<(context|documents?|sources?)(?:\s[^<>]{0,500})?>")
_ASKS = "question|query|user question|user query"
_LABEL = regex.compile(
    rf"(?im)(?:^[ \t#*]{{0,12}}|(?<=[.!?] ))"
    rf"(?:(?P<context>context)|(?P<question>{_ASKS})|(?:helpful )?answer)\**:\**"
)
_INTRODUCED = regex.compile(r"(?i)context information[^\n]{0,40} is below\.?\s{0,8}-{3,}+")
_RULE = regex.compile(r"(?m)^-{3,}+[ \t\r]*$")


class Pasted(NamedTuple):
    context: list[tuple[int, int]]
    own_words: str


def split_pasted(text: str) -> Pasted:
    """The ranges that are evidence, and the rest."""
    context = _tagged(text) or _between_rules(text) or _labelled(text)
    edges = [0, *(edge for stretch in context for edge in stretch), len(text)]
    rest = "\n".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
    if context:
        rest = _RULE.sub(
            "", _LABEL.sub("", regex.sub(r"(?i)</?(context|documents?|sources?)\b[^<>]*>", "", rest))
        )
    return Pasted(context, rest.strip())


def _tagged(text: str) -> list[tuple[int, int]]:
    # Tags inside the question are the user's own writing, not the template's.
    limit = _question(text)
    found: list[tuple[int, int]] = []
    cursor = 0
    while opening := _TAG.search(text, cursor):
        closing = regex.compile(rf"(?i)</{opening[1]}>").search(text, opening.end())
        if not closing:
            break
        if opening.start() not in limit or found:
            found.append((opening.end(), closing.start()))
        cursor = closing.end()
    return found


def _question(text: str) -> range:
    """The line that a `Question:` label begins."""
    asked = next((label for label in _LABEL.finditer(text) if label["question"]), None)
    return range(asked.end(), (text + "\n").index("\n", asked.end())) if asked else range(0)


def _between_rules(text: str) -> list[tuple[int, int]]:
    opening = _INTRODUCED.search(text)
    if not opening:
        return []
    labels = [label.start() for label in _LABEL.finditer(text, opening.end()) if label["question"]]
    rules = list(_RULE.finditer(text, opening.end(), labels[-1] if labels else len(text)))
    return [(opening.end(), rules[-1].start())] if rules else []


def _labelled(text: str) -> list[tuple[int, int]]:
    """A FAQ in the context has labels of its own, so the template's are the outermost."""
    labels = list(_LABEL.finditer(text))
    context = next((label for label in labels if label["context"]), None)
    questions = [label for label in labels if label["question"]]
    if not context or not questions:
        return []
    if questions[0].start() < context.start():
        ends_with_cue = labels[-1] is not context and not text[labels[-1].end() :].strip()
        return [(context.end(), labels[-1].start() if ends_with_cue else len(text))]
    return [(context.end(), questions[-1].start())]
