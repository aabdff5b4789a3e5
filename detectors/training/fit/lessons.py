"""Labelled answers as the verifier's lessons: sentences that share one reading of their evidence."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from groundwire.detectors.bundle.profiles import Profile
from groundwire.detectors.sentence.interface import Query
from groundwire.detectors.sentence.queries import entailment_query
from groundwire.detectors.sentence.verifier import LABELS
from groundwire.detectors.sources.premise import claimed_words
from groundwire.detectors.text.claims import Claim
from groundwire.detectors.training.data.built_in import CONVERSATIONS, DRILLS, SHORT
from groundwire.detectors.training.data.changed_sources import changed_examples
from groundwire.detectors.training.data.examples import Example, by_group, read_claims, word_targets

# The other tasks split the rest. One gets more if it is large, or has much answer text for each source.
_SHARES = {CONVERSATIONS: 0.48, SHORT: 0.13, DRILLS: 0.03, "Records": 0.03}
_ANSWERS, _WRONG_PARTS, _RIGHT_PARTS, _SENTENCES_IN_PART = 12, 7, 9, 4
_WRONG_WEIGHT = 1.5
_BESIDE_WRONG_WEIGHT = 0.4  # where a fault ends is partly a convention
# First the kinds that an NLI model has never met, and then those that need close reading.
_EARLY_KINDS = ("abstention", "echo", "action", "condition", "rule")
_LATE_KINDS, _EARLY_SHARE = ("abstention", "value", "swap", "flip"), 2 / 3


class Sentence(NamedTuple):
    query: Query
    labels: Tensor  # for each word, a place in `LABELS`
    weights: Tensor
    judged: Tensor


class Part(NamedTuple):
    """What has one label: a sentence, or a whole answer that is wrong somewhere."""

    sentences: list[Sentence]
    wrong: bool
    origin: tuple[int, ...] = ()  # the same for a sentence and its twin
    kinds: tuple[str, ...] = ()  # of its faults


Lesson = list[Part]


class Syllabus:
    """A lesson is made when it is asked for, and depends on its number alone, so a stopped run can go on."""

    def __init__(self, profile: Profile, examples: Sequence[Example], count: int) -> None:
        rng, self._profile = random.Random(0), profile
        groups: dict[str, list[list[Example]]] = defaultdict(list)
        for group in by_group(examples):
            groups[group[0].task].append(group)
        self._groups: list[list[Example]] = []
        for task, share in _shares(groups).items():
            rng.shuffle(own := groups[task])
            self._groups += [own[number % len(own)] for number in range(round(share * count))]
        rng.shuffle(self._groups)

    def __len__(self) -> int:
        return len(self._groups)

    def __getitem__(self, number: int) -> Lesson:
        rng, group = random.Random(number), self._groups[number]
        answers = rng.sample(group, min(len(group), _ANSWERS))
        if group[0].messages is None and group[0].task not in ("Data2txt", "Records"):
            answers += changed_examples(answers)
        parts = {tuple(s.query for s in part.sentences): part for one in answers for part in self._parts(one)}
        stressed = _EARLY_KINDS if number < _EARLY_SHARE * len(self) else _LATE_KINDS
        return _choose(list(parts.values()), stressed, rng)

    def _parts(self, example: Example) -> Iterator[Part]:
        index, claims = read_claims(example, self._profile)
        worded = [claim for claim in claims if any(claim.judged)]
        sentences = [_sentence(entailment_query(index, c, self._profile), c, example) for c in worded]
        if example.wrong_somewhere:
            if 0 < len(sentences) <= _SENTENCES_IN_PART:
                yield Part(sentences, True)
            return
        for place, (claim, sentence) in enumerate(zip(worded, sentences, strict=True)):
            if (wrong := bool(sentence.labels.any())) or sentence.weights[sentence.judged].all():
                kinds = [
                    m.type
                    for m in example.spans
                    if m.start < claim.sentence.end and claim.sentence.start < m.end
                ]
                yield Part([sentence], wrong, (place, len(worded)), tuple(kinds))


def _shares(groups: dict[str, list[list[Example]]]) -> dict[str, float]:
    fixed = {task: share for task, share in _SHARES.items() if task in groups}
    roots = {
        task: sum(len(example.answer) for group in own for example in group) / len(own) ** 0.5
        for task, own in groups.items()
        if task not in fixed
    }
    shares = fixed | {
        task: (1 - sum(fixed.values())) * root / sum(roots.values()) for task, root in roots.items()
    }
    return {task: share / sum(shares.values()) for task, share in shares.items()}


def _choose(parts: list[Part], stressed: tuple[str, ...], rng: random.Random) -> Lesson:
    """The stressed kinds of fault first. Half of the right sentences are the wrong ones' twins."""
    rng.shuffle(parts)
    wrong = sorted(
        (part for part in parts if part.wrong),
        key=lambda part: not any(kind.endswith(stressed) for kind in part.kinds),
    )[:_WRONG_PARTS]
    right = [part for part in parts if not part.wrong]
    origins = {part.origin for part in wrong}
    twins = list({part.origin: part for part in right if part.origin in origins}.values())[
        : _RIGHT_PARTS // 2
    ]
    others = sorted(
        (part for part in right if all(part is not twin for twin in twins)), key=lambda p: p.origin in origins
    )
    return [*wrong, *twins, *others[: _RIGHT_PARTS - len(twins)]]


def _sentence(query: Query, claim: Claim, example: Example) -> Sentence:
    numbers, flags = claimed_words(claim), claim.judged
    judged = torch.tensor([flags[number] for number in numbers])
    emphasis, wrong, contradicted, sure = word_targets([claim.sentence.words[n] for n in numbers], example)
    wrong &= judged
    labels = torch.where(contradicted, LABELS.index("contradiction"), LABELS.index("neutral")) * wrong
    weights = torch.where(
        wrong, _WRONG_WEIGHT * emphasis, sure * (_BESIDE_WRONG_WEIGHT if wrong.any() else 1.0)
    )
    return Sentence(query, labels, weights * judged, judged)
