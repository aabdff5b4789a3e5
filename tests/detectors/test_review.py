import numpy as np
import torch

from groundwire.detectors.bundle import Bundle
from groundwire.detectors.loading import build_sentence_detector, load_sentence_detector
from groundwire.detectors.review import REVIEWER, Reviewed
from groundwire.detectors.sentence_detector import Query
from groundwire.streaming.segmenter import split_words

CPU = torch.device("cpu")


def query(text, context="The bridge opened in 1932. It is 503 metres long and carries trains."):
    return Query(context, text, tuple((word.start, word.end) for word in split_words(text)))


class Doubting:
    def __init__(self, *doubted):
        self._doubted, self.asked = doubted, []

    def score(self, queries):
        self.asked += [one.text for one in queries]
        chances = {True: [0.5, 0.3, 0.2], False: [0.8, 0.1, 0.1]}
        return [
            {"labels": np.log([chances[one.text[slice(*word)] in self._doubted] for word in one.words])}
            for one in queries
        ]


def test_only_sentences_with_a_doubted_word_are_reviewed():
    reviewer = Doubting("is")
    texts = ["It is long!", "It is red", "It has trains", "A red one"]
    replies = Reviewed(Doubting("red", "!"), reviewer).score([query(text) for text in texts])
    assert reviewer.asked == ["It is red", "A red one"]
    assert ["review" in reply for reply in replies] == [False, True, False, True]
    assert [replies[1][name][:, 0].argmin() for name in ("labels", "review")] == [2, 1]


def test_each_model_gets_its_own_adapters(tiny):
    change = {"head.classify.up": torch.eye(3), "head.classify.down": torch.ones(3, 32).triu()}
    plain, changed = (
        build_sentence_detector(tiny.manifest.profile, "entailment", weights, CPU).score(
            [query("It is red")]
        )[0]
        for weights in ({}, {REVIEWER + name: tensor for name, tensor in change.items()})
    )
    np.testing.assert_array_equal(changed["labels"], plain["labels"])
    assert not np.allclose(changed["review"], plain["review"], atol=1e-3)


def test_the_shipped_reviewer_finds_the_wrong_word():
    asked = [query("The bridge carries trains."), query("The bridge was first opened in 1958")]
    right, wrong = load_sentence_detector(Bundle.open(), "entailment", CPU).score(asked)
    assert "review" not in right
    assert wrong["review"].argmax(1).tolist() == [0, 0, 0, 0, 0, 0, 1]
