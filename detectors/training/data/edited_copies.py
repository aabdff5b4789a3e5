"""Answers that copy their sources nearly word for word, with a negation flipped or another sentence's value.

In the public data a near copy is almost always faithful, so a model trained on it alone waves these through.
"""

import random
import re
from collections.abc import Iterator, Sequence

import msgspec

from groundwire.detectors.sources.passages import split_passages
from groundwire.detectors.text.values import find_values
from groundwire.detectors.training.data.examples import Example, Mark, by_group

TASK = "Edited"
_SECOND_CLAUSE = re.compile(r"(;|,? because|, (and|but|so)) .*|\.$")
_NEGATED = re.compile(
    r"\b(?:(is|are|was|were|will|may|must|do|does) (?:not|never)|(can)not)((?: [\w-]+){1,2})"
)
_AFFIRMED = re.compile(r"\b(is|are|was|were|will|can)((?: [a-z-]+){1,2})\b")
_DENIAL = re.compile(r"(?i)\b(not?|never|cannot|only|if|when|unless)\b")
_OPENINGS = ("", "", "Also: ", "Note: ", "In short: ")
Edit = tuple[str, int, int]  # a sentence, and its wrong range


def edited_examples(examples: Sequence[Example]) -> Iterator[Example]:
    for example, *_ in by_group(examples):
        rng = random.Random(example.group)
        passages = (passage for source in example.sources for passage in split_passages(0, source))
        prose = (p.text for p in passages if p.is_prose and not p.path and p.text.endswith("."))
        clauses = [clause for text in prose if len((clause := _SECOND_CLAUSE.sub("", text)).split()) > 4]
        pairs = [(first, second) for first in clauses for second in clauses if first != second]
        rng.shuffle(pairs)
        # The pair that gives the most, and a dropped negation before an added one.
        pairs.sort(key=lambda pair: -bool(_swap(*pair)) - bool(_NEGATED.search(pair[0])))
        for first, second in pairs[:1]:
            # An opening keeps the faithful twin from being a whole copy, which the encoders would skip.
            openings = rng.choice(_OPENINGS), rng.choice(_OPENINGS[2:])
            for kind, edits in (
                ("faithful", (None, None)),
                ("negated", (_negate(first), None)),
                ("swapped", (None, _swap(first, second))),
            ):
                if kind == "faithful" or any(edits):
                    answer, spans = _write(openings, (first, second), edits)
                    yield msgspec.structs.replace(
                        example, id=f"{example.group}-{kind}", task=TASK, answer=answer, spans=spans
                    )


def _write(
    openings: Sequence[str], clauses: Sequence[str], edits: Sequence[Edit | None]
) -> tuple[str, tuple[Mark, ...]]:
    answer, spans = "", []
    for opening, clause, edit in zip(openings, clauses, edits, strict=True):
        answer += opening
        if edit:
            spans.append(Mark(len(answer) + edit[1], len(answer) + edit[2], "contradicted"))
        answer += f"{edit[0] if edit else clause}. "
    return answer.rstrip(), tuple(spans)


def _negate(clause: str) -> Edit | None:
    if match := _NEGATED.search(clause):
        flipped = (match[1] or match[2]) + match[3]
    elif not _DENIAL.search(clause) and (match := _AFFIRMED.search(clause)):
        flipped = ("cannot" if match[1] == "can" else f"{match[1]} not") + match[2]
    else:
        return None
    return _splice(clause, match.start(), match.end(), flipped)


def _swap(donor: str, clause: str) -> Edit | None:
    own = [value for value in find_values(clause) if any(map(str.isdigit, clause[value.start : value.end]))]
    for theirs in find_values(donor):
        for ours in own:
            alike = (ours.kind, ours.unit) == (theirs.kind, theirs.unit) and donor[
                theirs.start
            ].isalpha() == clause[ours.start].isalpha()
            if alike and not any(set(value.keys) & set(theirs.keys) for value in own):
                return _splice(clause, ours.start, ours.end, donor[theirs.start : theirs.end])
    return None


def _splice(clause: str, start: int, end: int, text: str) -> Edit:
    return clause[:start] + text + clause[end:], start, start + len(text)
