import msgspec
import numpy as np
import pytest
import torch

from groundwire.detectors.bundle.bundle import Bundle
from groundwire.detectors.bundle.profiles import Gates, choose_profile
from groundwire.detectors.nn.processor import choose_processor
from groundwire.detectors.sentence.cascade import REFEREE, REVIEWER, Cascade
from groundwire.detectors.sentence.interface import Query
from groundwire.detectors.sentence.loading import build_sentence_detector, load_sentence_detector
from groundwire.detectors.sentence.queries import queries
from groundwire.detectors.training.data.examples import Example, read_claims
from groundwire.streaming.segmenter import split_words

CPU = choose_processor(gpu_share=0)


def query(text, opening=False):
    context = "The bridge opened in 1932. It is 503 metres long and carries trains."
    return Query(context, text, tuple((word.start, word.end) for word in split_words(text)), opening)


class Doubting:
    """Gives the named words these chances of being wrong, and the rest hardly any."""

    batch_size = 2

    def __init__(self, chances):
        self._chances, self.asked = chances, []

    def score(self, queries):
        self.asked += [one.text for one in queries]
        wrong = ([self._chances.get(one.text[slice(*word)], 0.001) for word in one.words] for one in queries)
        return [{"labels": np.log([[1 - p, p / 2, p / 2] for p in own])} for own in wrong]


def test_only_sentences_with_a_doubted_word_are_reviewed():
    first, reviewer = Doubting({"red": 0.5, "!": 0.5, "trains": 0.2}), Doubting({"is": 0.5})
    texts = ["It is long!", "It is red", "It has trains", "A red one"]
    replies = Cascade(first, reviewer, None, Gates()).score([query(text) for text in texts])
    assert reviewer.asked == ["It is red", "A red one"]
    assert ["review" in reply for reply in replies] == [False, True, False, True]
    assert [replies[1][name][:, 0].argmin() for name in ("labels", "review")] == [2, 1]


def test_an_opening_is_reviewed_on_less_doubt_and_its_close_calls_go_to_the_referee():
    first = Doubting({"It": 0.2, "red": 0.5})
    reviewer, referee = Doubting({"red": 0.5, "wide": 0.5, "blue": 0.999}), Doubting({"is": 0.9})
    openings = ["A bridge", "It is long", "It is blue", "It is wide"]
    asked = [query("It is red"), *(query(text, opening=True) for text in openings)]
    replies = Cascade(first, reviewer, referee, Gates()).score(asked)
    assert reviewer.asked == ["It is red", "It is long", "It is blue", "It is wide"]
    assert referee.asked == ["It is wide"]
    assert ["ruling" in reply for reply in replies] == [False, False, False, False, True]
    assert replies[-1]["ruling"][:, 0].argmin() == 1


def test_a_long_answer_has_no_more_opening_sentences_than_a_short_one(tiny):
    def openings(sentences):
        answer = "The old bridge is painted a dark red every year. " * sentences
        example = Example(id="1", task="Own", group="1", sources=("The bridge is grey.",), answer=answer)
        index, claims = read_claims(example, tiny.manifest.profile)
        return [queries(index, claim, tiny.manifest.profile)["entailment"].opening for claim in claims]

    assert openings(3) == [True] * 3
    assert openings(100) == [True] * 6 + [False] * 94


@pytest.mark.parametrize(("prefix", "changes"), [(REVIEWER, "review"), (REFEREE, "ruling")])
def test_each_model_gets_its_own_adapters(tiny, prefix, changes):
    change = {"head.classify.up": torch.eye(3) / 50, "head.classify.down": torch.ones(3, 32).triu()}
    plain, changed = (
        build_sentence_detector(tiny.manifest.profile, "entailment", weights, CPU).score(
            [query("It is red", opening=True)]
        )[0]
        for weights in ({}, {prefix + name: tensor for name, tensor in change.items()})
    )
    names = ("labels", "review", "ruling")
    assert [name for name in names if not np.array_equal(changed[name], plain[name])] == [changes]


def test_a_referee_needs_a_reviewer(tiny, tmp_path):
    path = tmp_path / "profile.json"
    path.write_bytes(msgspec.json.encode(msgspec.to_builtins(tiny.manifest.profile) | {"reviewer": None}))
    with pytest.raises(ValueError, match="needs a `reviewer`"):
        choose_profile(str(path))


def test_the_shipped_reviewer_finds_the_wrong_word():
    asked = [query("The bridge carries trains."), query("The bridge was first opened in 1958")]
    right, wrong = load_sentence_detector(Bundle.open(), "entailment", CPU).score(asked)
    assert "review" not in right
    assert wrong["review"].argmax(1).tolist() == [0, 0, 0, 0, 0, 0, 1]
