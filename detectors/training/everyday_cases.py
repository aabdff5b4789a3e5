"""Expands the templates in `everyday/` into minimal pairs.

In `[[45 days|=six weeks|60 days|+free of charge]]` the first choice and those after `=` are faithful, those
after `+` are unsupported, and the rest are contradicted.
"""

import random
import re
import tomllib
from collections.abc import Iterator
from importlib.resources import files
from typing import Literal

from groundwire.detectors.training.examples import Example, Mark

Split = Literal["train", "validation", "held-out"]
TASK = "Everyday"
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
    for path in sorted((files(__package__) / "everyday").iterdir(), key=lambda path: path.name):
        domain = path.name.removesuffix(".toml")
        if split != (
            "held-out" if domain in _HELD_OUT else "validation" if domain in _VALIDATION else "train"
        ):
            continue
        for number, case in enumerate(tomllib.loads(path.read_text("utf-8"))["case"]):
            group = f"{domain}-{number}"
            # A report needs one fault in an answer, or catching either would count for both.
            variants = (v for text in case["answers"] for v in expand(text, 2 if split == "train" else 1))
            for variant, (answer, spans) in enumerate(variants):
                yield Example(
                    id=f"{group}-{variant}",
                    task=TASK,
                    group=group,
                    question=case["question"],
                    sources=tuple(case["sources"]),
                    answer=answer,
                    spans=spans,
                )


def expand(template: str, faults_together: int) -> list[tuple[str, tuple[Mark, ...]]]:
    """A faithful answer, and up to two wrong ones."""
    rng = random.Random(template)
    parts = _SLOT.split(template)
    slots = [slot.split("|") for slot in parts[1::2]]
    can_fail = [n for n, choices in enumerate(slots) if any(not c.startswith("=") for c in choices[1:])]
    rng.shuffle(can_fail)
    faults = [can_fail[first::2][:faults_together] for first in range(min(2, len(can_fail)))]
    return [_fill(parts[::2], slots, wrong, rng) for wrong in ([], *faults)]


def _fill(
    fixed: list[str], slots: list[list[str]], wrong: list[int], rng: random.Random
) -> tuple[str, tuple[Mark, ...]]:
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
