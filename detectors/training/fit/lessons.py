"""Labelled answers cut into the premise-and-claim pairs that the entailment model learns from."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, cycle, groupby
from typing import NamedTuple

import torch
from torch import Tensor

from groundwire.detectors.bundle.profiles import Profile
from groundwire.detectors.sentence.entailment import LABELS
from groundwire.detectors.sentence.interface import Query
from groundwire.detectors.sentence.queries import entailment_query
from groundwire.detectors.sources.index import SourceIndex
from groundwire.detectors.sources.premise import Premise, claimed_words, needs_encoders
from groundwire.detectors.text.claims import Claim
from groundwire.detectors.training.data.everyday_cases import DRILLS
from groundwire.detectors.training.data.examples import Example, read_claims, word_targets
from groundwire.detectors.training.progress import track
from groundwire.detectors.verdict.findings import judged_words

_CLAIM_CHARS = (110, 320, 320)  # one is drawn for each answer; serving asks about single sentences
_PREMISE_GROWTH = 1.35
_WRONG_WEIGHT = 1.5


class Lesson(NamedTuple):
    query: Query
    labels: Tensor  # for each word, a place in `LABELS`
    weights: Tensor


def draw_lessons(
    profile: Profile, examples: Sequence[Example], count: int, drills_share: float, *, packed: bool = False
) -> list[Lesson]:
    """Drills take their share and the other tasks split the rest. About half of those have a wrong word."""
    rng = random.Random(0)
    found: dict[str, list[Lesson]] = defaultdict(list)
    packed_task = DRILLS if packed else None
    for example in track(examples, "Reading answers"):
        claim_chars = max(_CLAIM_CHARS) if example.task == packed_task else rng.choice(_CLAIM_CHARS)
        for lesson in _lessons(profile, example, claim_chars):
            found[example.task].append(lesson)
    if not found:
        return []
    pools = {}
    for task, lessons in found.items():
        lessons = list(_pack(lessons, rng)) if task == packed_task else lessons
        faithful, wrong = ([one for one in lessons if one.labels.any() == kind] for kind in (False, True))
        rng.shuffle(faithful)
        pool = wrong + faithful[: len(wrong) or None]
        pools[task] = cycle(rng.sample(pool, len(pool)))
    others = (1 - drills_share) / max(len(pools) - (DRILLS in pools), 1)
    tasks = rng.choices(list(pools), [drills_share if task == DRILLS else others for task in pools], k=count)
    return [next(pools[task]) for task in tasks]


def _pack(lessons: Sequence[Lesson], rng: random.Random) -> Iterator[Lesson]:
    """Joins the answers to one premise, which halves their cost.

    Neighbours are minimal pairs, and would give each other away, so they go into different packs.
    """
    for premise, run in groupby(lessons, lambda lesson: lesson.query.context):
        same = list(run)
        for members in filter(None, (same[::2], same[1::2])):
            rng.shuffle(members)
            queries, labels, weights = zip(*members, strict=True)
            starts = accumulate((len(query.text) + 1 for query in queries[:-1]), initial=0)
            words = tuple(
                (start + first, start + last)
                for start, query in zip(starts, queries, strict=True)
                for first, last in query.words
            )
            text = " ".join(query.text for query in queries)
            yield Lesson(Query(premise, text, words), torch.cat(labels), torch.cat(weights))


def _lessons(profile: Profile, example: Example, claim_chars: int) -> Iterator[Lesson]:
    """Sentences in a row go together while they share most of a premise, which is most of the cost."""
    index, claims = read_claims(example, profile)
    run: list[Claim] = []
    passages: set[int] = set()
    for claim in claims:
        joined = passages.union(claim.retrieved)
        if run and (
            sum(len(own.text) for own in (*run, claim)) > claim_chars
            or sum(len(index.passages[n].labelled) for n in joined) > _PREMISE_GROWTH * profile.premise_chars
        ):
            yield _lesson(example, index, passages, run)
            run, passages = [], set()
        if run or needs_encoders(index, claim):
            run.append(claim)
            passages.update(claim.retrieved)
    if run:
        yield _lesson(example, index, passages, run)


def _lesson(example: Example, index: SourceIndex, passages: set[int], claims: Sequence[Claim]) -> Lesson:
    words = [claim.sentence.words[number] for claim in claims for number in claimed_words(claim)]
    judged = [
        flag
        for claim in claims
        for flag, place in zip(judged_words(claim), claim.places, strict=True)
        if place
    ]
    emphasis, wrong, contradicted, sure = word_targets(words, example)
    labels = torch.where(contradicted, LABELS.index("contradiction"), LABELS.index("neutral")) * wrong
    weights = torch.where(wrong, _WRONG_WEIGHT * emphasis, sure) * torch.tensor(judged)
    return Lesson(entailment_query(Premise(index, list(passages)), claims), labels, weights)
