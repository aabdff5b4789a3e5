"""Expands the templates in `everyday/` and `drills/` into minimal pairs.

In `[[45 days|=six weeks|60 days|+free of charge]]` the first choice and those after `=` are faithful, those
after `+` are unsupported, and the rest are contradicted.
"""

import random
import re
import tomllib
from collections.abc import Callable, Iterator
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Literal

from groundwire.detectors.training.data.examples import Example, Mark

Split = Literal["train", "validation", "held-out"]
Variant = tuple[str, tuple[Mark, ...]]  # an answer, and its wrong ranges
TASK, DRILLS = "Everyday", "Drills"
# Named, so that a new domain never moves an old one to the other side.
_HELD_OUT = (
    "airline_travel",
    "cloud_apis",
    "history_geography",
    "legal_contracts",
    "pharmacy",
    "saas_billing",
)
_VALIDATION = ("car_service", "hr_policies", "logistics")
_SLOT = re.compile(r"\[\[(.*?)\]\](?!\])", re.DOTALL)


def everyday_examples(split: Split) -> Iterator[Example]:
    for domain, path in _domains("everyday"):
        if split == (
            "held-out" if domain in _HELD_OUT else "validation" if domain in _VALIDATION else "train"
        ):
            # A report needs one fault in an answer, or catching either would count for both.
            yield from _examples(TASK, domain, path, lambda text: expand(text, 2 if split == "train" else 1))


def drill_examples() -> Iterator[Example]:
    """More domains, for the entailment model alone."""
    for domain, path in _domains("drills"):
        yield from _examples(DRILLS, domain, path, _scatter)


def _domains(folder: str) -> Iterator[tuple[str, Traversable]]:
    for path in sorted((files(__package__) / folder).iterdir(), key=lambda path: path.name):
        yield path.name.removesuffix(".toml"), path


def _examples(
    task: str, domain: str, path: Traversable, variants: Callable[[str], list[Variant]]
) -> Iterator[Example]:
    for number, case in enumerate(tomllib.loads(path.read_text("utf-8"))["case"]):
        group = f"{domain}-{number}"
        for place, (answer, spans) in enumerate(v for text in case["answers"] for v in variants(text)):
            yield Example(
                id=f"{group}-{place}",
                task=task,
                group=group,
                question=case["question"],
                sources=tuple(case["sources"]),
                answer=answer,
                spans=spans,
            )


def expand(template: str, faults_together: int) -> list[Variant]:
    """A faithful answer, and up to two wrong ones."""
    rng = random.Random(template)
    fixed, slots, can_fail = _parse(template)
    rng.shuffle(can_fail)
    faults = [can_fail[first::2][:faults_together] for first in range(min(2, len(can_fail)))]
    return [_fill(fixed, slots, wrong, rng) for wrong in ([], *faults)]


def _scatter(template: str) -> list[Variant]:
    """Two answers. Each slot is wrong in one or neither, by its own draw, so faults cannot be counted."""
    rng = random.Random(template)
    fixed, slots, can_fail = _parse(template)
    wrong_in = {number: rng.randrange(3) for number in can_fail}
    return [_fill(fixed, slots, [n for n in can_fail if wrong_in[n] == answer], rng) for answer in range(2)]


def _parse(template: str) -> tuple[list[str], list[list[str]], list[int]]:
    """The text between the slots, each slot's choices, and the slots that have a wrong one."""
    parts = _SLOT.split(template)
    slots = [slot.split("|") for slot in parts[1::2]]
    can_fail = [n for n, choices in enumerate(slots) if any(not c.startswith("=") for c in choices[1:])]
    return parts[::2], slots, can_fail


def _fill(fixed: list[str], slots: list[list[str]], wrong: list[int], rng: random.Random) -> Variant:
    answer, spans = fixed[0], []
    for number, (first, *others) in enumerate(slots):
        if number in wrong:
            choice = rng.choice([other for other in others if not other.startswith("=")])
            text = choice.removeprefix("+")
            start = len(answer) + len(text) - len(text.lstrip())
            end = len(answer) + len(text)
            if not text:  # a word left out, such as "not": the fault shows in the next one
                end += len(re.split(r"(?<=\w)\b", fixed[number + 1])[0])
            spans.append(Mark(start, end, "unsupported" if choice.startswith("+") else "contradicted"))
        else:
            text = rng.choice([first, *(other[1:] for other in others if other.startswith("="))])
        answer += text + fixed[number + 1]
    return answer, tuple(spans)
