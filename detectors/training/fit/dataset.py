"""Cached features as the tensors that the fusion trains on."""

import random
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from groundwire.detectors.features.sentence import DOUBT, SentenceFeatures
from groundwire.detectors.features.text import TextFeatures
from groundwire.detectors.nn.loading import load_config
from groundwire.detectors.sentence.queries import queries
from groundwire.detectors.training.data.built_in import CONVERSATIONS, SHORT
from groundwire.detectors.training.data.examples import Example, read_claims, word_targets
from groundwire.detectors.training.fit.feature_cache import FeatureCache
from groundwire.detectors.training.fit.store import from_int8, to_int8
from groundwire.detectors.training.progress import track

# Short answers get smaller batches, and so more of the steps.
_ANSWER_OVERHEAD_WORDS = 40
_WRONG_WEIGHT, _TYPICAL_WRONG_SHARE = 2.5, 0.1
# Their faults are planted, at rates that the model must not expect of real answers.
_PLANTED_PRIORS = {"Records": 0.6, "Changed": 1.6, CONVERSATIONS: 0.4, SHORT: 0.4}


class Rows(NamedTuple):
    """One row for each word."""

    states: Tensor
    signals: Tensor
    entailment: Tensor
    features: Tensor  # text, surprisal, NLI, aligner, matching
    wrong: Tensor
    contradicted: Tensor
    counted: Tensor  # judged, and not marked `unsure`
    emphasis: Tensor  # its weight in the loss


class CachedAnswer(NamedTuple):
    example: Example
    rows: Rows
    sentences: list[int]  # their lengths
    places: np.ndarray  # [W, 2]: each word's range in the answer
    judged: list[bool]


def assemble(cache: FeatureCache, examples: Sequence[Example]) -> list[CachedAnswer]:
    entailment_width = load_config(cache.profile.tiers[0].model).hidden_size
    return [_answer(cache, example, entailment_width) for example in track(examples, "Reading features")]


def _answer(cache: FeatureCache, example: Example, entailment_width: int) -> CachedAnswer:
    index, claims = read_claims(example, cache.profile)
    words = [word for claim in claims for word in claim.sentence.words]
    text, sentences = (
        TextFeatures(index, claims[0].asked),
        SentenceFeatures(index, cache.profile, entailment_width),
    )
    analyzed = cache.word_states(example)
    read, observed = [], []
    for claim in claims:
        asked = queries(index, claim, cache.profile)
        replies = {role: cache.sentences[role].score([query])[0] for role, query in asked.items()}
        read.append(sentences.read(claim, replies))
        observed += [replies["observer"]["surprisal"]] if "observer" in replies else []
    features = [
        np.array([text.read(word) for word in words], np.float32),
        np.concatenate(observed) if observed else analyzed.surprisal.numpy(),
        np.concatenate([rows.features for rows in read]),
    ]
    judged = [flag for claim in claims for flag in claim.judged]
    emphasis, wrong, contradicted, sure = word_targets(words, example)
    if example.wrong_somewhere:  # so the word that the verifier doubts most stands for the fault
        worst = int(np.where(judged, features[-1][:, DOUBT], -np.inf).argmax())
        wrong[worst] = sure[worst] = True
    rows = Rows(
        states=to_int8(analyzed.states),
        signals=analyzed.signals.half(),
        entailment=to_int8(torch.from_numpy(np.concatenate([rows.states for rows in read]))),
        features=torch.from_numpy(np.concatenate(features, 1)).half(),
        wrong=wrong,
        contradicted=contradicted,
        counted=torch.tensor(judged) & sure,
        # Real answers are judged by their characters, where stressing short spans buys only false alarms.
        emphasis=torch.where(wrong & (example.task in _PLANTED_PRIORS), emphasis, 1),
    )
    places = np.array([(word.start, word.end) for word in words])
    return CachedAnswer(example, rows, [len(claim.places) for claim in claims], places, judged)


def balanced(answers: Sequence[CachedAnswer]) -> list[CachedAnswer]:
    """Wrong words weigh more, and most in a task that has few, so that one threshold suits all the tasks."""
    weights = {}
    for task in {answer.example.task for answer in answers}:
        share = float(torch.cat([a.rows.wrong for a in answers if a.example.task == task]).float().mean())
        weights[task] = _WRONG_WEIGHT * _PLANTED_PRIORS.get(
            task, (_TYPICAL_WRONG_SHARE / max(share, 0.02)) ** 0.7
        )
    return [
        a._replace(
            rows=a.rows._replace(
                emphasis=a.rows.emphasis * torch.where(a.rows.wrong, weights[a.example.task], 1)
            )
        )
        for a in answers
    ]


def collate(answers: Sequence[CachedAnswer], device: torch.device) -> Rows:
    rows = Rows(*(torch.cat(column).to(device) for column in zip(*(a.rows for a in answers), strict=True)))
    return rows._replace(
        states=from_int8(rows.states),
        signals=rows.signals.float(),
        entailment=from_int8(rows.entailment),
        features=rows.features.float(),
    )


def batches(answers: Sequence[CachedAnswer], words: int, rng: random.Random) -> list[list[CachedAnswer]]:
    """Shuffled, about `words` in each. Answers of like length go together: the GRU steps to the longest."""
    found: list[list[CachedAnswer]] = []
    room = 0
    for answer in sorted(answers, key=lambda answer: len(answer.judged) * rng.uniform(0.8, 1.2)):
        if room <= 0:
            found.append([])
            room = words
        found[-1].append(answer)
        room -= len(answer.judged) + _ANSWER_OVERHEAD_WORDS
    rng.shuffle(found)
    return found
