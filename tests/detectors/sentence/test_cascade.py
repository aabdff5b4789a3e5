import numpy as np
import pytest
import torch

from groundwire.detectors.bundle.profiles import BaseModel, Rereading, Tier
from groundwire.detectors.nn.processor import choose_processor
from groundwire.detectors.sentence.cascade import Cascade
from groundwire.detectors.sentence.interface import Query
from groundwire.detectors.sentence.loading import build_sentence_detector
from groundwire.detectors.sentence.verifier import Verifier
from groundwire.streaming.segmenter import split_words

CPU = choose_processor(gpu_share=0)


def query(text):
    context = "The bridge opened in 1932. It is 503 metres long and carries trains."
    words = tuple((word.start, word.end) for word in split_words(text))
    return Query(context, text, words, windows=(("", context),))


class Doubting:
    """Gives the named words these chances of being wrong, and the rest hardly any."""

    batch_size = 2

    def __init__(self, chances):
        self._chances, self.asked = chances, []

    def score(self, queries):
        self.asked += [one.text for one in queries]
        wrong = ([self._chances.get(one.text[slice(*word)], 0.001) for word in one.words] for one in queries)
        return [{"labels": np.log([[1 - p, p / 2, p / 2] for p in own])} for own in wrong]


def test_each_tier_reads_only_what_the_one_before_doubts():
    models = (
        Doubting({"red": 0.5, "!": 0.5, "trains": 0.2}),
        Doubting({"is": 0.5, "one": 0.999}),
        Doubting({}),
    )
    tiers = [Tier(BaseModel(""), doubt=doubt) for doubt in ((-100, 100), (-0.4, 100), (-0.5, 3))]
    texts = ["It is long!", "It is red", "It has trains", "A red one", ""]
    replies = Cascade(tiers, models).score([query(text) for text in texts[:4]])
    assert [model.asked for model in models[1:]] == [["It is red", "A red one"], ["It is red"]]
    assert [len(reply) for reply in replies] == [1, 3, 1, 2]
    assert [replies[1][name][:, 0].argmin() for name in ("labels", "tier1.labels")] == [2, 1]


@pytest.mark.parametrize(("doubt", "is_reread"), [(-100, True), (100, False)])
def test_only_a_doubtful_sentence_is_reread_and_without_the_adapters(tiny, doubt, is_reread):
    change = {"head.classify.up": torch.eye(3) / 50, "head.classify.down": torch.ones(3, 32).triu()}
    asked = [query("It is red")._replace(pair=("It is grey.", "It is red."))]
    plain, changed = (
        Verifier(tiny.manifest.profile.tiers[0], tuning, CPU, Rereading(doubt))
        .score(asked)[0]
        .get("contradiction")
        for tuning in ({}, change)
    )
    assert (plain is not None, plain == changed) == (is_reread, True)


@pytest.mark.parametrize("prefix", ["", "tier1."])
def test_each_tier_gets_its_own_adapters(tiny, prefix):
    change = {"head.classify.up": torch.eye(3) / 50, "head.classify.down": torch.ones(3, 32).triu()}
    plain, changed = (
        build_sentence_detector(tiny.manifest.profile, "entailment", weights, CPU).score(
            [query("It is red")]
        )[0]
        for weights in ({}, {prefix + name: tensor for name, tensor in change.items()})
    )
    names = ("labels", "tier1.labels")
    assert [name for name in names if not np.array_equal(changed[name], plain[name])] == [f"{prefix}labels"]
