import numpy as np
import pytest
from msgspec.structs import replace

from groundwire.detectors.training.data.examples import Change, Example, Mark
from groundwire.detectors.training.evaluate.metrics import (
    Prediction,
    span_figures,
    stream_figures,
    token_figures,
)
from groundwire.streaming.events import Evidence, Span

PLACES = np.array([(0, 4), (5, 9), (10, 14), (15, 19)])


def prediction(marks, ranges, scores=(0, 0, 0, 0), changes=(), **more):
    example = Example(id="", task="", group="", sources=(), answer="", spans=tuple(marks), changes=changes)
    return Prediction(example, PLACES, np.array(scores), ranges, **more)


def test_span_figures_count_characters_once_and_answers_whole():
    figures = span_figures(
        [
            prediction([Mark(0, 9), Mark(5, 10)], [(5, 14)]),
            prediction([Mark(0, 4)], [(15, 19)]),
            prediction([], [(0, 2)]),
            prediction([], []),
        ]
    )
    expected = {"span_precision": 5 / 15, "span_recall": 5 / 14, "span_f1": 10 / 29}
    expected["balanced_accuracy"] = 0.75
    assert figures == pytest.approx(expected | {"answer_f1": 0.8, "caught": 0.5, "false_alarms": 0.5})


def test_any_span_catches_an_answer_whose_wrong_words_are_not_known():
    wrong = replace(prediction([], []).example, wrong_somewhere=True)
    found = [Prediction(wrong, PLACES, np.zeros(4), ranges) for ranges in ([(0, 4)], [])]
    figures = span_figures([*found, prediction([], [], unverified=True)])
    assert (figures["caught"], figures["false_alarms"], figures["span_f1"]) == (0.5, 1, None)


def test_token_figures_rank_words():
    assert token_figures([prediction([Mark(5, 14)], [], (0.1, 0.9, 0.3, 0.5))])["token_auc"] == 0.75
    assert token_figures([prediction([], [])])["token_auc"] is None


@pytest.mark.parametrize(("end", "covered"), [(24, 1), (23, 0)])
def test_evidence_must_cover_the_whole_changed_value(end, covered):
    span = Span(5, 19, "", "contradicted", 1, [Evidence("1", 0, end, "")])
    found = prediction(
        [Mark(5, 19, "Evident Conflict")],
        [(5, 19)],
        changes=(Change(1, 20, 24),),
        spans=[span],
        alerts=[0, 15],
    )
    figures = stream_figures([found])
    assert (figures["evidence_accuracy"], figures["words_to_alert"], figures["label_accuracy"]) == (
        covered,
        2,
        1,
    )
