"""The BiGRU, the smoothing and the spans."""

import math
from itertools import pairwise, product

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from groundwire.detectors.verdict.bigru import StreamingBiGru
from groundwire.detectors.verdict.smoothing import smooth
from groundwire.detectors.verdict.spans import find_spans


def brute_force(emissions, stay, place):
    mass = [0.0, 0.0]
    for path in product((0, 1), repeat=len(emissions)):
        moves = math.prod(stay if a == b else 1 - stay for a, b in pairwise(path))
        mass[path[place]] += moves * math.exp(
            sum(e for e, state in zip(emissions, path, strict=True) if state)
        )
    return math.log(mass[1] / mass[0])


@given(st.lists(st.floats(-6, 6), min_size=1, max_size=7), st.floats(0.5, 0.999))
def test_smoothing_is_the_chains_marginal_and_lowers_no_word(emissions, stay):
    expected = [max(brute_force(emissions, stay, place), own) for place, own in enumerate(emissions)]
    assert smooth(emissions, stay) == pytest.approx(expected, abs=1e-6)


def test_smoothing_joins_a_span_and_keeps_a_lone_wrong_word():
    assert [logit > 0 for logit in smooth([3, -1, 3, -5, -5, 0.5, -5], 0.9)] == [1, 1, 1, 0, 0, 1, 0]


@torch.inference_mode()
def test_training_on_whole_answers_equals_serving_sentence_by_sentence():
    torch.manual_seed(0)
    model, answers = StreamingBiGru(5), [[3, 70, 1], [9], [40, 2]]
    words = torch.randn(sum(map(sum, answers)), 5)
    served, unread = [], words
    for lengths in answers:
        carried = None
        for length in lengths:
            rows, carried = model(unread[:length], [[length]], carried)
            served.append(rows)
            unread = unread[length:]
    torch.testing.assert_close(model(words, answers)[0], torch.cat(served))


@torch.inference_mode()
def test_a_word_sees_the_past_and_the_rest_of_its_sentence_only():
    torch.manual_seed(0)
    model, words = StreamingBiGru(5), torch.randn(9, 5)
    changed = words.clone()
    changed[4] += 1
    moved = (model(words, [[3, 3, 3]])[0] != model(changed, [[3, 3, 3]])[0]).any(1)
    assert moved.tolist() == [False] * 3 + [True] * 6


def test_spans_need_a_peak_take_in_their_shoulders_and_never_end_on_marks():
    scores = [0.0, 0.4, 0.0, 0.9, 0.0, 0.1, 0.45, 0.45]
    judged = [False, True, False, True, False, True, True, True]
    assert find_spans(scores, judged, 0.5, 0.7) == [range(1, 4)]
