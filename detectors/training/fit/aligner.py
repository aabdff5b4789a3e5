"""Trains the aligner: the paper's hinge loss, and a pointer loss wherever a masked word is in the premise."""

import random
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from groundwire.detectors.bundle.profiles import Profile
from groundwire.detectors.features.alignment import SHARPNESS
from groundwire.detectors.nn.processor import Processor
from groundwire.detectors.sentence.aligner import (
    COPIES,
    SPAN_END,
    SPAN_START,
    AlignerModel,
    Masked,
    mask_tokens,
    token_ranges,
)
from groundwire.detectors.sentence.interface import Query
from groundwire.detectors.sentence.queries import queries
from groundwire.detectors.sources.premise import claimed_words, masked_words
from groundwire.detectors.text.claims import Claim
from groundwire.detectors.text.ranges import overlaps
from groundwire.detectors.text.terms import fold, is_content, term
from groundwire.detectors.training.data.examples import Example, read_claims, word_labels
from groundwire.detectors.training.progress import track
from groundwire.streaming.segmenter import split_words

# On the mean of the two cosines, so that a lone <ms> has the same scale.
_FAITHFUL_MARGIN, _HALLUCINATED_MARGIN = 0.6, 0.35
_HARD_WEIGHT = 2.0
_HINGE_WEIGHT = 8.0  # cosines differ by tenths, and the pointer loss by whole units
_WRONG_SHARE = 0.5  # of the sentences drawn
_MASKED_SHARE = 0.15
_CONJUNCTIONS = ("and", "or", "but", "nor")
_BATCH = 12
_LEARNING_RATE = 4e-4


class _Sentence(NamedTuple):
    claim: Claim
    query: Query
    wrong: list[bool]  # for each word of the sentence


class _Target(NamedTuple):
    """A masked span: the premise tokens that its markers should point at, one row each."""

    wrong: bool
    pointers: np.ndarray


def fit_aligner(
    profile: Profile, examples: Sequence[Example], sentences_seen: int, processor: Processor
) -> dict[str, Tensor]:
    rng = random.Random(0)
    drawn = rng.sample(list(examples), len(examples))
    sentences = list(islice(_sentences(profile, drawn), 2 * sentences_seen))
    model = AlignerModel(profile.aligner, Processor(processor.device))
    parameters = model.trained_parameters()
    for parameter in parameters.values():
        parameter.requires_grad_()
    steps = max(sentences_seen // _BATCH, 1) if sentences else 0
    optimizer = torch.optim.AdamW(parameters.values(), _LEARNING_RATE, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / 30, 1 - step / (steps + 1))
    )
    sentences.sort(key=lambda sentence: len(sentence.query.context) + 2 * len(sentence.query.text))
    for _ in track(range(steps), "Training the aligner"):
        # Neighbours in length, to keep padding low.
        middle = rng.randrange(len(sentences))
        near = sentences[max(middle - 250, 0) : middle + 250]
        wrong = sum(any(sentence.wrong) for sentence in near)
        odds = [
            _WRONG_SHARE / wrong if any(s.wrong) else (1 - _WRONG_SHARE) / (len(near) - wrong) for s in near
        ]
        chosen = rng.choices(near, odds, k=_BATCH)
        batch, targets = zip(*(_mask(model, sentence, rng) for sentence in chosen), strict=True)
        losses = [
            loss
            for cosines, spans in zip(model(batch), targets, strict=True)
            for loss in _losses(cosines, spans)
        ]
        optimizer.zero_grad()
        torch.stack(losses).mean().backward()
        torch.nn.utils.clip_grad_norm_(parameters.values(), 1.0)
        optimizer.step()
        schedule.step()
    return {name: parameter.detach().half().cpu() for name, parameter in parameters.items()}


def _sentences(profile: Profile, examples: Sequence[Example]) -> Iterator[_Sentence]:
    for example in examples:
        index, claims = read_claims(example, profile)
        for claim in claims:
            if query := queries(index, claim, profile).get("aligner"):
                yield _Sentence(claim, query, word_labels(claim.sentence.words, example.spans))


def phrases(claim: Claim) -> list[list[int]]:
    """Runs like "was charged" and "to Peru": function words, then content words. Conjunctions are in none."""
    found: list[list[int]] = [[]]
    for number in claimed_words(claim):
        word = claim.sentence.words[number]
        divides = word.is_symbol or fold(word.text) in _CONJUNCTIONS
        if divides or (
            found[-1] and not is_content(word.text) and is_content(claim.sentence.words[number - 1].text)
        ):
            found.append([])
        if not divides:
            found[-1].append(number)
    return [phrase for phrase in found if phrase]


def _draw_phrases(sentence: _Sentence, rng: random.Random) -> list[list[int]]:
    left = phrases(sentence.claim)
    rng.shuffle(left)
    drawn: list[list[int]] = []
    while left and sum(map(len, drawn)) < _MASKED_SHARE * len(sentence.wrong):
        size = 1
        while rng.random() < 0.5:
            size += 1
        drawn.append(min(left, key=lambda p: (not any(sentence.wrong[n] for n in p), abs(len(p) - size))))
        left.remove(drawn[-1])
    return sorted(drawn)


def _mask(model: AlignerModel, sentence: _Sentence, rng: random.Random) -> tuple[Masked, list[_Target]]:
    """One copy with phrases masked as in the paper, and two with single words masked as in serving."""
    claim, query = sentence.claim, sentence.query
    pair = model.pairs.encode(query.context, query.text)
    ranges = token_ranges([place or (0, 0) for place in claim.places], pair)
    premise = split_words(query.context)
    terms = np.array([term(word.text) for word in premise])
    tokens = overlaps([(word.start, word.end) for word in premise], pair.premise_places)

    def target(phrase: list[int], ends: list[int]) -> _Target:
        pointers = [tokens[terms == term(claim.sentence.words[number].text)].any(0) for number in ends]
        return _Target(any(sentence.wrong[number] for number in phrase), np.stack(pointers))

    spans = _draw_phrases(sentence, rng)
    copies = [
        mask_tokens(pair.claim, [(ranges[p[0]][0], ranges[p[-1]][1]) for p in spans], [SPAN_START, SPAN_END])
    ]
    targets = [target(phrase, [phrase[0], phrase[-1]]) for phrase in spans]
    for first in rng.sample(range(COPIES), 2):
        if words := masked_words(claim)[first::COPIES]:
            copies.append(mask_tokens(pair.claim, [ranges[number] for number in words], [SPAN_START]))
            targets += [target([number], [number]) for number in words]
    return Masked(pair.premise, copies), targets


def _losses(cosines: Tensor, targets: list[_Target]) -> Iterator[Tensor]:
    first = 0
    for wrong, pointers in targets:
        rows = cosines[first : (first := first + len(pointers)), : pointers.shape[1]]
        # The best start at or before each end.
        confidence = (rows[0].cummax(0).values + rows[-1]).max() / 2
        hinge = confidence - _HALLUCINATED_MARGIN if wrong else _FAITHFUL_MARGIN - confidence
        loss = (
            _HINGE_WEIGHT
            * hinge.relu()
            * (_HARD_WEIGHT if hinge > _FAITHFUL_MARGIN - _HALLUCINATED_MARGIN else 1)
        )
        for row, wanted in zip(rows, pointers, strict=True):
            if wanted.any() and not wrong:
                loss = loss - (SHARPNESS * row).log_softmax(0)[torch.from_numpy(wanted)].logsumexp(0)
        yield loss
