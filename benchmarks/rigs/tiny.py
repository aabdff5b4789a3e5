"""A bundle of tiny random models: the real code path, in milliseconds. Its scores mean nothing."""

from pathlib import Path

import numpy as np
import torch
import transformers
from scipy.special import logit
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from groundwire.detectors.bundle.bundle import Bundle
from groundwire.detectors.bundle.manifest import Calibration, Decision, Manifest, Widths
from groundwire.detectors.bundle.profiles import BaseModel, Profile, Tier
from groundwire.detectors.detector import load_detector
from groundwire.detectors.nn.processor import Processor
from groundwire.detectors.sentence.aligner import AlignerModel
from groundwire.detectors.verdict.head import Fusion
from groundwire.services.demo import load_examples
from groundwire.streaming.engine.engine import Engine
from groundwire.streaming.events import Verdict
from groundwire.streaming.files.records import record_events

WIDTH, LAYERS, HEADS = 32, 2, 4
_VOCABULARY = 1500
_SHAPE = {
    "vocab_size": _VOCABULARY,
    "hidden_size": WIDTH,
    "intermediate_size": 48,
    "num_attention_heads": HEADS,
}


def _tokenizer():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    special = {"pad_token": "[PAD]", "cls_token": "[CLS]", "sep_token": "[SEP]", "mask_token": "[MASK]"}
    trainer = trainers.BpeTrainer(
        vocab_size=_VOCABULARY,
        special_tokens=list(special.values()),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train([str(Path(__file__).parents[2] / "LICENSE")], trainer)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="[CLS]", **special)


def tiny_profile(folder: Path, **overrides) -> Profile:
    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    llama = transformers.LlamaConfig(
        **_SHAPE, num_hidden_layers=3, num_key_value_heads=2, initializer_range=0.2
    )
    deberta = transformers.DebertaV2Config(
        **_SHAPE,
        num_hidden_layers=3,
        relative_attention=True,
        position_buckets=32,
        norm_rel_ebd="layer_norm",
        share_att_key=True,
        pos_att_type=["p2c", "c2p"],
        position_biased_input=False,
        pooler_hidden_size=WIDTH,
        initializer_range=0.2,
        id2label={0: "contradiction", 1: "entailment", 2: "neutral"},
    )
    built = {
        "analyzer": transformers.LlamaForCausalLM(llama),
        "entailment": transformers.DebertaV2ForSequenceClassification(deberta),
        "aligner": transformers.BertModel(transformers.BertConfig(**_SHAPE, num_hidden_layers=1)),
    }
    tokenizer = _tokenizer()
    for role, model in built.items():
        model.save_pretrained(folder / role)
        tokenizer.save_pretrained(folder / role)
    nli = BaseModel(str(folder / "entailment"))
    return Profile(
        "tiny",
        analyzer=BaseModel(str(folder / "analyzer"), layers=LAYERS),
        tiers=(Tier(nli), Tier(nli, reads_once=False, doubt=(-0.4, 100))),
        aligner=BaseModel(str(folder / "aligner")),
        **overrides,
    )


def tiny_bundle(folder: Path, **overrides) -> Bundle:
    """At its default threshold it flags some sentences and not others. `threshold=1` flags none."""
    profile = tiny_profile(folder, **overrides)
    widths = Widths(states=3 * WIDTH, signals=LAYERS * HEADS + 9, entailment=WIDTH)
    fusion = Fusion(widths, Decision().trust)
    torch.nn.init.zeros_(fusion.output.bias)
    aligner = AlignerModel(profile.aligner, Processor()).trained_parameters()
    parts = {
        "fusion": fusion.state_dict(),
        "aligner": {name: parameter.detach() for name, parameter in aligner.items()},
        "entailment": {},
        "lens": {"lens": torch.eye(WIDTH + 1, WIDTH)},
    }

    def write(**chosen):
        decision = Decision(stay=0.6, spread=0.9, **chosen)
        manifest = Manifest(name="tiny-1", profile=profile, widths=widths, decision=decision)
        return Bundle.write(folder / "bundle", manifest, parts)

    logits = _sentence_logits(write())
    calibration = Calibration(10.0, -10.0 * (np.median(logits) + 1e-3).item())  # no sentence on the edge
    percentiles = np.quantile(calibration(logits), np.linspace(1, 0, 101))
    return write(calibration=calibration, sentence_scores=tuple(percentiles.tolist()))


def _sentence_logits(bundle: Bundle) -> np.ndarray:
    """Of a sample. Where random weights put them changes with every change to the features."""
    engine = Engine(load_detector(bundle, Processor()))
    for number, example in enumerate(load_examples()):
        for event in record_events(example, str(number)):
            engine.submit(event)
    return logit([event.score for event in engine.drain() if isinstance(event, Verdict)])
