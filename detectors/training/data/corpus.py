"""What a bundle learns from and is judged on: users' files, and the sets made from them or built in."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import msgspec

from groundwire.detectors.training.data.built_in import (
    CONVERSATIONS,
    DRILLS,
    EVERYDAY,
    SHORT,
    built_in_examples,
)
from groundwire.detectors.training.data.changed_sources import changed_examples
from groundwire.detectors.training.data.distractors import buried_examples
from groundwire.detectors.training.data.edited_copies import edited_examples
from groundwire.detectors.training.data.examples import (
    Example,
    draw,
    is_held_out,
    is_validation,
    set_aside_for_aligner,
    thin,
)
from groundwire.detectors.training.data.record_to_text import generate

MADE_TASKS = ("Buried", "Changed", "Edited", "Records")  # by program
CHATS = (CONVERSATIONS, SHORT)
_BURIED_SHARE = 0.15
_RECORDS, _ALIGNER_RECORDS, _VERIFIER_RECORDS = 50, 200, 800
_ALIGNER_CONVERSATIONS = 0.2


class Corpus(NamedTuple):
    train: list[Example]  # the fusion's
    validation: list[Example]
    # Slow to make, and not needed with a bundle's detectors. Neither holds what the fusion trains or
    # validates on, or it would learn to trust them too much.
    aligner: Callable[[], list[Example]]
    verifier: Callable[[], list[Example]]


def training_corpus(labelled: Sequence[Example], most_groups: Mapping[str, int], built_in: bool) -> Corpus:
    examples, for_aligner = set_aside_for_aligner(labelled)
    examples = thin(examples, most_groups)
    kept = {(example.task, example.group) for example in examples}
    unseen = [example for example in labelled if (example.task, example.group) not in kept]
    return Corpus(
        *_split([*examples, *changed_examples(_prose(examples))], built_in),
        lambda: _for_aligner(for_aligner, built_in),
        lambda: _for_verifier(unseen, built_in),
    )


def adapting_corpus(
    labelled: Sequence[Example], most_groups: Mapping[str, int], built_in: bool
) -> tuple[Corpus, list[Example]]:
    """For a bundle's fusion to go on learning from, and the held-out groups that show whether it gained."""
    examples = thin(labelled, most_groups)
    held_out = [example for example in examples if is_held_out(example)]
    rest = [example for example in examples if not is_held_out(example)]
    return Corpus(*_split(rest, built_in), list, list), held_out


def _split(examples: list[Example], built_in: bool) -> tuple[list[Example], list[Example]]:
    examples = examples + (_records(_RECORDS, seed=0) if built_in else [])
    train = [example for example in examples if not is_validation(example)]
    validation = [example for example in examples if is_validation(example)]
    for task in CHATS if built_in else ():
        train += built_in_examples(task, "fusion")
        validation += built_in_examples(task, "validation")
    return train, validation


def _for_aligner(labelled: Sequence[Example], built_in: bool) -> list[Example]:
    examples = [example for example in labelled if not example.wrong_somewhere]
    if built_in:
        chats = built_in_examples(CONVERSATIONS, "verifier")
        examples += [chat for chat in chats if draw(f"align {chat.group}") < _ALIGNER_CONVERSATIONS]
        examples += _records(_ALIGNER_RECORDS, seed=1)
    return examples


def _for_verifier(unseen: Sequence[Example], built_in: bool) -> list[Example]:
    examples = list(unseen)
    if built_in:
        examples += [*built_in_examples(CONVERSATIONS, "verifier"), *built_in_examples(SHORT, "verifier")]
        drills = [*built_in_examples(DRILLS, "verifier"), *built_in_examples(EVERYDAY, "verifier")]
        examples += [msgspec.structs.replace(one, task=DRILLS) for one in (*drills, *edited_examples(drills))]
        examples += _records(_VERIFIER_RECORDS, seed=2)
    return examples


def evaluation_corpus(labelled: Sequence[Example], built_in: bool, changed: bool) -> list[Example]:
    everyday = built_in_examples(EVERYDAY, "held-out") if built_in else []
    made = [*everyday, *buried_examples(everyday, _BURIED_SHARE), *edited_examples(everyday)]
    return [*labelled, *(changed_examples(_prose(labelled)) if changed else ()), *made]


def _prose(examples: Sequence[Example]) -> list[Example]:
    """A value changed in one part of a record or a chat often still follows from another."""
    return [example for example in examples if example.task != "Data2txt" and example.messages is None]


def _records(count: int, seed: int) -> list[Example]:
    return msgspec.convert(list(generate.examples(count, seed)), list[Example])
