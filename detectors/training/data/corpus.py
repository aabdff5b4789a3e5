"""What a bundle learns from and is judged on: users' files, and the sets made from them or built in."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import msgspec

from groundwire.detectors.training.data.changed_sources import changed_examples
from groundwire.detectors.training.data.distractors import buried_examples
from groundwire.detectors.training.data.edited_copies import edited_examples
from groundwire.detectors.training.data.everyday_cases import Split, drill_examples, everyday_examples
from groundwire.detectors.training.data.examples import Example, is_validation, set_aside_for_aligner, thin
from groundwire.detectors.training.data.record_to_text import generate

MADE_TASKS = ("Buried", "Changed", "Edited", "Everyday", "Records")
_BURIED_SHARE = 0.15
_RECORDS, _ALIGNER_RECORDS, _ENTAILMENT_RECORDS = 400, 200, 800


class Corpus(NamedTuple):
    train: list[Example]
    validation: list[Example]
    aligner: list[Example]
    entailment: Callable[[], list[Example]]  # slow to make, and not needed with a bundle's adapters


def training_corpus(labelled: Sequence[Example], most_groups: Mapping[str, int], built_in: bool) -> Corpus:
    examples, for_aligner = set_aside_for_aligner(labelled)
    examples = thin(examples, most_groups)
    kept = set(examples)
    unseen = [example for example in labelled if example not in kept]
    examples += list(changed_examples(_prose(examples)))
    if built_in:
        examples += _records(_RECORDS, seed=0)
        for_aligner += _records(_ALIGNER_RECORDS, seed=1)
    train = [example for example in examples if not is_validation(example)]
    validation = [example for example in examples if is_validation(example)]
    if built_in:
        train += _everyday("train")
        validation += _everyday("validation")
    return Corpus(train, validation, for_aligner, lambda: _for_entailment(unseen, built_in))


def _for_entailment(unseen: Sequence[Example], built_in: bool) -> list[Example]:
    """Nothing that the fusion trains or validates on: it would learn to trust the model too much."""
    examples = [*unseen, *changed_examples(_prose(unseen))]
    if built_in:
        drills = list(drill_examples())
        examples += [*drills, *edited_examples(drills), *_records(_ENTAILMENT_RECORDS, seed=2)]
    return examples


def evaluation_corpus(labelled: Sequence[Example], built_in: bool) -> list[Example]:
    return [*labelled, *changed_examples(_prose(labelled)), *(_everyday("held-out") if built_in else ())]


def _prose(examples: Sequence[Example]) -> list[Example]:
    """A value changed in one field of a record often still follows from another."""
    return [example for example in examples if example.task != "Data2txt"]


def _everyday(split: Split) -> list[Example]:
    examples = list(everyday_examples(split))
    return [*examples, *buried_examples(examples, _BURIED_SHARE), *edited_examples(examples)]


def _records(count: int, seed: int) -> list[Example]:
    return msgspec.convert(list(generate.examples(count, seed)), list[Example])
