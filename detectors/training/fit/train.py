"""From labelled answers to a bundle."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import torch
from msgspec.structs import asdict, replace
from torch import Tensor

from groundwire.detectors.bundle.bundle import Bundle, Part
from groundwire.detectors.bundle.manifest import Decision, Manifest, Widths
from groundwire.detectors.bundle.profiles import BaseModel, Profile
from groundwire.detectors.nn.loading import pinned
from groundwire.detectors.nn.processor import Processor
from groundwire.detectors.sentence.cascade import tier_prefix
from groundwire.detectors.training.data.corpus import Corpus
from groundwire.detectors.training.data.examples import by_group
from groundwire.detectors.training.evaluate.metrics import by_task, span_figures, token_figures
from groundwire.detectors.training.fit.aligner import fit_aligner
from groundwire.detectors.training.fit.dataset import CachedAnswer, assemble
from groundwire.detectors.training.fit.feature_cache import READING_VERSION, FeatureCache
from groundwire.detectors.training.fit.head import EARLY, WRONG, FusionLabeller
from groundwire.detectors.training.fit.labeller import fit, predict
from groundwire.detectors.training.fit.lens import fit_lens
from groundwire.detectors.training.fit.lessons import Syllabus
from groundwire.detectors.training.fit.store import Store, content_key
from groundwire.detectors.training.fit.tuning import choose_alerts, choose_decision, decide
from groundwire.detectors.training.fit.verifier import fit_verifier
from groundwire.detectors.verdict.head import Fusion

_ALIGNER_SENTENCES = {"cpu": 8400, "cuda": 120_000}
_LESSONS = {"cpu": 6000, "cuda": 60_000}
_MOST_PASSES = 3


class TooLittleData(ValueError):
    pass


def check_corpus(corpus: Corpus) -> None:
    for name, examples in (("training", corpus.train), ("validation", corpus.validation)):
        if len({example.faithful for example in examples}) < 2:
            raise TooLittleData(
                f"the {name} split ({len(examples)} answers) needs both faithful and wrong answers; "
                "give more groups of answers, or use --built-in"
            )


def train_upstream(
    profile: Profile, corpus: Corpus, folder: Path, processor: Processor, lessons: int | None = None
) -> FeatureCache:
    """Fits the parts that the cached features depend on. They are cached too."""
    bases = {name: pinned(base) for name, base in asdict(profile).items() if isinstance(base, BaseModel)}
    profile = replace(profile, **bases, tiers=tuple(replace(t, model=pinned(t.model)) for t in profile.tiers))
    store, device = Store(folder, "upstream"), processor.device.type

    def once(key: bytes, compute: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
        if key not in store:
            store[key] = compute()
        return store[key]

    taught = corpus.verifier()
    count = lessons or min(_LESSONS[device], _MOST_PASSES * len(by_group(taught)))
    syllabus, budgets = Syllabus(profile, taught, count), (profile.premise_chars, profile.windows_chars)
    tuning: dict[str, Tensor] = {}
    for number, tier in enumerate(profile.tiers):
        key = content_key(READING_VERSION, tier.model, tier.reads_once, budgets, count, taught)
        own = once(
            key,
            partial(fit_verifier, tier, syllabus, folder / f"verifier-{key.hex()}.safetensors", processor),
        )
        tuning |= {tier_prefix(number) + name: tensor for name, tensor in own.items()}
    aligned = corpus.aligner()
    sentences = min(_ALIGNER_SENTENCES[device], 40 * len(aligned))
    aligner = once(
        content_key(READING_VERSION, profile.aligner, profile.premise_chars, aligned),
        lambda: fit_aligner(profile, aligned, sentences, processor),
    )
    lens = once(
        content_key(profile.analyzer),
        lambda: {"lens": fit_lens(profile.analyzer, aligned or corpus.train, processor)},
    )
    return FeatureCache(folder, profile, {"lens": lens, "aligner": aligner, "entailment": tuning}, processor)


def reuse_upstream(bundle: Bundle, folder: Path, processor: Processor) -> FeatureCache:
    parts: tuple[Part, ...] = ("lens", "aligner", "entailment")
    return FeatureCache(
        folder, bundle.manifest.profile, {part: bundle.tensors(part) for part in parts}, processor
    )


def read_corpus(cache: FeatureCache, corpus: Corpus) -> tuple[list[CachedAnswer], list[CachedAnswer]]:
    cache.fill(corpus.train + corpus.validation)
    return assemble(cache, corpus.train), assemble(cache, corpus.validation)


def train_fusion(
    cache: FeatureCache,
    train: Sequence[CachedAnswer],
    validation: Sequence[CachedAnswer],
    out: Path,
    *,
    name: str,
    epochs: int,
    most_false_alarms: float,
    base: Bundle | None = None,
) -> Bundle:
    """With a `base`, its fusion goes on learning."""
    rows = train[0].rows
    widths = Widths(rows.states.shape[1], rows.signals.shape[1], rows.entailment.shape[1])
    torch.manual_seed(0)
    fusion = Fusion.of(base).requires_grad_() if base else Fusion(widths, Decision().trust)
    model = fit(FusionLabeller(fusion), train, validation, epochs, cache.device, is_trained=bool(base))
    logits = predict(model, validation, cache.device)
    wrong = [own[:, WRONG] for own in logits]
    decision = choose_decision(validation, wrong, most_false_alarms)
    decision = choose_alerts(validation, [own[:, EARLY] for own in logits], decision, most_false_alarms)
    if base:
        decision = replace(decision, trust=base.manifest.decision.trust)
    tasks = by_task(decide(validation, wrong, decision))
    figures = {
        task: {
            name: value and round(value, 4)
            for name, value in (span_figures(own) | token_figures(own)).items()
        }
        for task, own in tasks.items()
    }
    manifest = Manifest(
        name=name, profile=cache.profile, widths=widths, decision=decision, validation=figures
    )
    return Bundle.write(out, manifest, cache.parts | {"fusion": model.fusion.state_dict()})
