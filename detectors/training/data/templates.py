"""Answers with choices in them, which expand into minimal pairs.

In `[[45 days|=six weeks|value:60 days]]` the first choice and those after `=` are faithful, and the others
are wrong. A wrong one may begin with its kind, or with `+` for `invented`.
"""

import random
import re
from collections.abc import Collection
from typing import NamedTuple

from groundwire.detectors.training.data.examples import Mark

KINDS = tuple("value swap flip invented echo condition rule action arithmetic abstention".split())
_UNSUPPORTED = ("invented", "echo")
_SLOT = re.compile(r"\[\[(.*?)\]\](?!\])", re.DOTALL)
Variant = tuple[str, tuple[Mark, ...]]  # an answer, and its wrong ranges


class _Slot(NamedTuple):
    faithful: list[str]
    wrong: list[tuple[str, str]]  # each one's kind and text


class Template:
    """Its draws depend on its text alone."""

    def __init__(self, text: str) -> None:
        parts = _SLOT.split(text)
        self._fixed, self._slots = parts[::2], [_slot(part) for part in parts[1::2]]
        self._rng = random.Random(text)
        self._can_fail = [number for number, slot in enumerate(self._slots) if slot.wrong]
        self._rng.shuffle(self._can_fail)

    def twins(self, wrong_ones: int) -> list[Variant]:
        """A faithful answer, and others that differ from it by one fault."""
        wording = self._wording()
        return [self._fill(wording, fault) for fault in ([], *([n] for n in self._can_fail[:wrong_ones]))]

    def scatter(self, count: int) -> list[Variant]:
        """Each slot is wrong in one of the answers."""
        return [self._fill(self._wording(), self._can_fail[first::count]) for first in range(count)]

    def _wording(self) -> list[str]:
        return [self._rng.choice(slot.faithful) for slot in self._slots]

    def _fill(self, wording: list[str], wrong: Collection[int]) -> Variant:
        answer, spans = self._fixed[0], []
        for number, (text, following) in enumerate(zip(wording, self._fixed[1:], strict=True)):
            if number in wrong:
                kind, text = self._rng.choice(self._slots[number].wrong)
                start, end = len(answer) + len(text) - len(text.lstrip()), len(answer) + len(text)
                if not text:  # a word left out, such as "not": the fault shows in the next one
                    end += len(re.split(r"(?<=\w)\b", following)[0])
                label = "unsupported" if kind in _UNSUPPORTED else "contradicted"
                spans.append(Mark(start, end, f"{label} {kind}".strip()))
            answer += text + following
        return answer, tuple(spans)


def _slot(text: str) -> _Slot:
    first, *others = text.split("|")
    slot = _Slot([first], [])
    for choice in others:
        kind, _, rest = choice.partition(":")
        if choice.startswith("="):
            slot.faithful.append(choice[1:])
        elif kind in KINDS:
            slot.wrong.append((kind, rest))
        else:
            slot.wrong.append(("invented", choice[1:]) if choice.startswith("+") else ("", choice))
    return slot
