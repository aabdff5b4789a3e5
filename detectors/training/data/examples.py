"""A labelled answer, and the ways that a set of them is split and thinned."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import msgspec
import torch
from torch import Tensor

from groundwire.detectors.bundle.profiles import Profile
from groundwire.detectors.sources.dialogue import Dialogue
from groundwire.detectors.sources.index import SourceIndex
from groundwire.detectors.text.claims import Claim, ClaimReader
from groundwire.streaming.conversation import Conversation, SourceText
from groundwire.streaming.files.records import Record
from groundwire.streaming.messages import Message
from groundwire.streaming.segmenter import Word, split_sentences

_VALIDATION_SHARE, _HELD_OUT_SHARE = 0.15, 0.25
_ALIGNER_SHARE = 0.25
_TYPICAL_SPAN = 10  # words


class Mark(msgspec.Struct, frozen=True):
    """A labelled range of the answer, in code points."""

    start: int
    end: int
    type: str = ""

    @property
    def contradicts(self) -> bool:
        return any(stem in self.type.lower() for stem in ("conflict", "contradict", "incorrect"))


class Change(msgspec.Struct, frozen=True):
    """The source text that shows the fault."""

    source: int | str  # its id
    start: int
    end: int


class Example(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    task: str
    group: str  # answers that share their sources
    question: str = ""
    sources: tuple[str, ...]
    messages: tuple[Message, ...] | None = None
    pasted_context: bool = True
    answer: str
    spans: tuple[Mark, ...] = ()
    wrong_somewhere: bool = False  # it is labelled unfaithful, and its wrong words are not known
    unsure: tuple[Mark, ...] = ()  # left out of the loss
    changes: tuple[Change, ...] = ()
    weight: float = 1.0  # how many answers it stands for, where they were sampled at different rates

    @property
    def faithful(self) -> bool:
        return not self.spans and not self.wrong_somewhere

    @property
    def record(self) -> Record:
        messages = None if self.messages is None else list(self.messages)
        return Record(
            question=self.question,
            sources=list(self.sources),
            messages=messages,
            pasted_context=self.pasted_context,
            answer=self.answer,
        )

    @property
    def conversation(self) -> Conversation:
        return self.record.conversation


def word_labels(words: Iterable[Word], marks: Sequence[Mark]) -> list[bool]:
    return [any(mark.start < word.end and word.start < mark.end for mark in marks) for word in words]


def brevity(words: Sequence[Word], marks: Sequence[Mark]) -> Tensor:
    """0 for a right word. A wrong one gets more in a short span: a wrong digit matters as a sentence does."""
    lengths = torch.zeros(len(words))
    for mark in marks:
        inside = torch.tensor(word_labels(words, [mark]))
        lengths = torch.maximum(lengths, inside * inside.sum())
    return (lengths > 0) * (_TYPICAL_SPAN / lengths.clamp(1, 3 * _TYPICAL_SPAN)) ** 0.4


class Targets(NamedTuple):
    """One value for each word."""

    emphasis: Tensor  # its `brevity`
    wrong: Tensor
    contradicted: Tensor
    sure: Tensor  # its label is known


def word_targets(words: Sequence[Word], example: Example) -> Targets:
    emphasis = brevity(words, example.spans)
    contradicted = torch.tensor(word_labels(words, [mark for mark in example.spans if mark.contradicts]))
    wrong = emphasis > 0
    unsure = torch.tensor(word_labels(words, example.unsure)) | example.wrong_somewhere
    return Targets(emphasis, wrong, contradicted, wrong | ~unsure)


@lru_cache(maxsize=8)
def _index(sources: tuple[SourceText, ...]) -> SourceIndex:
    index = SourceIndex(sources)
    index.build(math.inf)
    return index


def read_claims(example: Example, profile: Profile) -> tuple[SourceIndex, list[Claim]]:
    conversation = example.conversation
    index, dialogue = _index(conversation.sources), Dialogue(conversation.turns)
    dialogue.index.build(math.inf)
    reader = ClaimReader(index, dialogue, profile)
    return index, [reader.read(sentence) for sentence in split_sentences(example.answer) if sentence.words]


def draw(name: str) -> float:
    """A number in [0, 1) that depends on the name alone, so adding data moves nothing else."""
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=4).digest()) / 2**32


def is_validation(example: Example) -> bool:
    return draw(example.group) < _VALIDATION_SHARE


def is_held_out(example: Example) -> bool:
    return draw(example.group) >= 1 - _HELD_OUT_SHARE


def by_group(examples: Iterable[Example]) -> list[list[Example]]:
    groups = defaultdict(list)
    for example in examples:
        groups[example.task, example.group].append(example)
    return list(groups.values())


def _ranked(examples: Sequence[Example]) -> dict[str, list[list[Example]]]:
    """Each task's groups, those with the least source text for each answer first."""
    tasks = defaultdict(list)
    for group in sorted(by_group(examples), key=lambda group: sum(map(len, group[0].sources)) / len(group)):
        tasks[group[0].task].append(group)
    return tasks


def thin(examples: Sequence[Example], most_groups: Mapping[str, int]) -> list[Example]:
    """Keeps, of each task named, the groups that are cheapest to cache."""
    kept = (groups[: most_groups.get(task)] for task, groups in _ranked(examples).items())
    return [example for groups in kept for group in groups for example in group]


def set_aside_for_aligner(examples: Sequence[Example]) -> tuple[list[Example], list[Example]]:
    """The fusion's examples, and the aligner's: a fusion that saw the aligner's own would over-trust it.

    The aligner reads only retrieved passages, so it takes the groups with the longest sources.
    """
    fusion, aligner = [], []
    for groups in _ranked(examples).values():
        cut = len(groups) - int(_ALIGNER_SHARE * len(groups))
        fusion += [example for group in groups[:cut] for example in group]
        aligner += [example for group in groups[cut:] for example in group]
    return fusion, aligner
