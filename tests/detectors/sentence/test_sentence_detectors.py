import numpy as np
import pytest
import torch
import transformers

from groundwire.detectors.bundle.profiles import PROFILES, BaseModel, Tier
from groundwire.detectors.nn.deberta import Window
from groundwire.detectors.nn.processor import Processor, choose_processor
from groundwire.detectors.sentence.aligner import Aligner, AlignerModel
from groundwire.detectors.sentence.interface import Query
from groundwire.detectors.sentence.observer import Observer
from groundwire.detectors.sentence.verifier import Verifier, VerifierModel
from groundwire.detectors.sentence.window_cache import WindowCache
from groundwire.streaming.segmenter import split_words

CPU = Processor()
PREMISE = "The bridge opened in 1932. It is 503 metres long and carries trains."


def query(text, context=PREMISE):
    return Query(
        context, text, tuple((word.start, word.end) for word in split_words(text)), windows=(("", context),)
    )


def test_reading_both_ways_matches_transformers_and_int8_stays_close():
    base = BaseModel("cross-encoder/nli-deberta-v3-xsmall")
    asked = [query("Trains cross the bridge."), query("The bridge opened in 1958.", " ".join([PREMISE] * 9))]
    model = transformers.AutoModelForSequenceClassification.from_pretrained(base.name, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(base.name)
    exact, fast = (
        Verifier(Tier(base, reads_once=False), {}, own).score(asked) for own in (CPU, choose_processor())
    )
    for one, ours, quantized in zip(asked, exact, fast, strict=True):
        with torch.inference_mode():
            states = model.deberta(**tokenizer(one.context, one.text, return_tensors="pt")).last_hidden_state
            logits = model.classifier(model.pooler(states[:, -2:]))[0]  # of the full stop
        assert ours["labels"][-1] == pytest.approx(logits.log_softmax(0)[[1, 0, 2]].numpy(), abs=1e-3)
        assert (ours["states"] * quantized["states"]).mean() > 0.98
    assert [reply["labels"].mean(0).argmax() for reply in fast] == [0, 1]


def test_a_window_is_read_once_and_the_order_of_windows_does_not_matter(tiny, monkeypatch):
    read, original = [], VerifierModel.read_windows
    monkeypatch.setattr(
        VerifierModel, "read_windows", lambda own, texts: read.extend(texts) or original(own, texts)
    )
    verifier = Verifier(tiny.manifest.profile.tiers[0], {}, CPU)
    windows = (("", "It opened in 1932."), ("Bridge.", "It is long.", "It is grey."))
    verifier.score([Query("", "", (), windows=windows[:1])])
    first, swapped, less = verifier.score(
        [query("It is red.")._replace(windows=own) for own in (windows, windows[::-1], windows[:1])]
    )
    assert len(read) == 2
    np.testing.assert_allclose(first["labels"], swapped["labels"], atol=1e-5)
    np.testing.assert_allclose(first["attention"], swapped["attention"][:, [2, 0, 1]], atol=1e-5)
    assert not np.allclose(first["labels"], less["labels"], atol=1e-3)


def test_the_window_cache_keeps_to_its_size_and_still_answers():
    read = []
    cache = WindowCache(lambda keys: [read.append(key) or Window(*torch.zeros(3, 10)) for key in keys], 250)
    assert len(cache([(1,), (2,), (3,)])) == 3
    cache([(3,), (2,), (1,)])
    assert read == [(1,), (2,), (3,), (1,)]


def test_the_last_word_of_a_very_long_sentence_is_read(tiny):
    verifier = Verifier(tiny.manifest.profile.tiers[0], {}, CPU)
    red, grey = verifier.score([query("xq7zv " * 95 + word) for word in ("red", "grey")])
    assert red["labels"].shape == (96, 3)
    assert not np.allclose(red["labels"][-1], grey["labels"][-1], atol=1e-3)


def test_padded_batches_as_on_a_gpu_change_no_reply(tiny):
    profile = tiny.manifest.profile
    asked = [query("It is long."), query("It opened in 1958, they say.", "It opened.")]
    for detector in (
        *(Verifier(tier, {}, CPU) for tier in profile.tiers),
        Aligner(profile.aligner, tiny.tensors("aligner"), CPU),
        Observer(profile.analyzer, CPU),
    ):
        for alone, padded in zip(
            detector.score(asked), torch.inference_mode()(detector.score_together)(asked), strict=True
        ):
            for name in alone:
                np.testing.assert_allclose(padded[name], alone[name], atol=1e-4)


@pytest.mark.parametrize("family", ["Bert", "ModernBert"])
def test_masked_copies_share_a_premise_but_not_each_other(family, tiny, tmp_path):
    sizes = {"vocab_size": 1500, "hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4}
    config = getattr(transformers, f"{family}Config")(
        **sizes, num_hidden_layers=2, pad_token_id=0, initializer_range=0.2
    )
    transformers.AutoModel.from_config(config).save_pretrained(tmp_path)
    transformers.AutoTokenizer.from_pretrained(tiny.manifest.profile.aligner.name).save_pretrained(tmp_path)
    base = BaseModel(str(tmp_path))
    aligner = Aligner(base, AlignerModel(base, CPU).trained_parameters(), CPU, copies=None)
    whole = query("It opened in 1958")
    singly = aligner.score([whole._replace(words=(word,)) for word in whole.words])
    expected = np.concatenate([reply["cosines"] for reply in singly])
    np.testing.assert_allclose(aligner.score([whole])[0]["cosines"], expected, atol=1e-5)
    assert not np.allclose(expected[0], expected[1], atol=1e-3)


def assert_observer_matches(base):
    text, context = " It opened in 1932, xqzv.", "When did it open?"
    ours = Observer(base, CPU).score([query(text, context), query(" A much longer neighbour. " * 3)])[0][
        "surprisal"
    ]
    tokenizer = transformers.AutoTokenizer.from_pretrained(base.name)
    model = transformers.AutoModelForCausalLM.from_pretrained(base.name, dtype=torch.float32)
    encoded = tokenizer(context + text, add_special_tokens=False, return_offsets_mapping=True)
    ids = torch.tensor([tokenizer.bos_token_id, *encoded["input_ids"]])
    with torch.inference_mode():
        surprise = torch.nn.functional.cross_entropy(
            model(ids[None]).logits[0, :-1], ids[1:], reduction="none"
        )
    start = len(context) + text.index("xqzv")
    own = [a < start + 4 and b > start for a, b in encoded["offset_mapping"]]
    assert ours.shape == (7, 6)
    assert np.expm1(ours[5, 0]) == pytest.approx(surprise[own].sum().item(), rel=1e-3)
    assert ours[5, 4] == 1  # it is several tokens
    return ours


def test_the_observer_on_another_real_llama():
    surprisal = assert_observer_matches(BaseModel("HuggingFaceTB/SmolLM2-360M-Instruct"))
    assert surprisal[5, 0] > surprisal[2, 0]


def test_the_observer_with_a_sentencepiece_tokenizer(tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(PROFILES["small"].tiers[0].model.name)
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
    )
    transformers.LlamaForCausalLM(config).save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    assert_observer_matches(BaseModel(str(tmp_path)))
