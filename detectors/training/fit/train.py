"""From labelled answers to a bundle."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from msgspec.structs import asdict, replace
from torch import Tensor

from groundwire.detectors.bundle.bundle import Bundle, Part
from groundwire.detectors.bundle.manifest import Manifest, Widths
from groundwire.detectors.bundle.profiles import BaseModel, Profile
from groundwire.detectors.nn.loading import pinned
from groundwire.detectors.nn.processor import Processor
from groundwire.detectors.sentence.cascade import REFEREE, REVIEWER
from groundwire.detectors.training.data.corpus import MADE_TASKS, Corpus
from groundwire.detectors.training.data.examples import Example
from groundwire.detectors.training.evaluate.metrics import by_task, span_figures, token_figures
from groundwire.detectors.training.fit.aligner import fit_aligner
from groundwire.detectors.training.fit.dataset import CachedAnswer, assemble
from groundwire.detectors.training.fit.entailment import fit_entailment
from groundwire.detectors.training.fit.feature_cache import READING_VERSION, FeatureCache
from groundwire.detectors.training.fit.head import EARLY, WRONG, FusionLabeller
from groundwire.detectors.training.fit.labeller import fit, predict
from groundwire.detectors.training.fit.lens import fit_lens
from groundwire.detectors.training.fit.lessons import draw_lessons
from groundwire.detectors.training.fit.store import Store, content_key
from groundwire.detectors.training.fit.tuning import choose_alerts, choose_decision, decide

_ALIGNER_SENTENCES = {"cpu": 8400, "cuda": 120_000}
_LESSONS = {"cpu": 18_400, "cuda": 120_000}
_REVIEWER_LESSONS = {"cpu": 16_000, "cuda": 120_000}
_REFEREE_LESSONS = {"cpu": 3040, "cuda": 24_000}


class TooLittleData(ValueError):
    pass


def check_corpus(corpus: Corpus) -> None:
    for name, examples in (("training", corpus.train), ("validation", corpus.validation)):
        if not any(example.spans for example in examples) or all(example.spans for example in examples):
            raise TooLittleData(
                f"the {name} split ({len(examples)} answers) needs answers with spans and without; "
                "give more groups of answers, or keep the built-in data"
            )


def train_upstream(profile: Profile, corpus: Corpus, folder: Path, processor: Processor) -> FeatureCache:
    """Fits the parts that the cached features depend on. They are cached too."""
    bases = {name: base for name, base in asdict(profile).items() if isinstance(base, BaseModel)}
    profile = replace(profile, **{name: pinned(base) for name, base in bases.items()})
    store = Store(folder, "upstream")

    def once(key: bytes, compute: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
        if key not in store:
            store[key] = compute()
        return store[key]

    def tuned(
        base: BaseModel, taught: list[Example], most: int, drills_share: float, packed: bool = False
    ) -> dict[str, Tensor]:
        count = min(most, 3 * len(taught))
        key = content_key(READING_VERSION, base, profile.premise_chars, count, packed, taught)
        checkpoint = folder / f"entailment-{key.hex()}.safetensors"
        return once(
            key,
            lambda: fit_entailment(
                base, draw_lessons(profile, taught, count, drills_share, packed=packed), checkpoint, processor
            ),
        )

    examples = corpus.aligner or corpus.train
    sentences = min(_ALIGNER_SENTENCES[processor.device.type], 40 * len(corpus.aligner))
    lens = once(
        content_key(profile.analyzer), lambda: {"lens": fit_lens(profile.analyzer, examples, processor)}
    )
    aligner_key = content_key(profile.aligner, profile.premise_chars, corpus.aligner)
    aligner = once(aligner_key, lambda: fit_aligner(profile, corpus.aligner, sentences, processor))
    taught = corpus.entailment()
    adapters = tuned(profile.entailment, taught, _LESSONS[processor.device.type], drills_share=0.6)
    # The larger models' lessons cost more, and the first model already gets made faults right.
    written = [example for example in taught if example.task not in MADE_TASKS]
    if profile.reviewer:
        own = tuned(profile.reviewer, written, _REVIEWER_LESSONS[processor.device.type], drills_share=0.67)
        adapters |= {REVIEWER + name: tensor for name, tensor in own.items()}
    if profile.referee:
        own = tuned(
            profile.referee, written, _REFEREE_LESSONS[processor.device.type], drills_share=0.85, packed=True
        )
        adapters |= {REFEREE + name: tensor for name, tensor in own.items()}
    return FeatureCache(
        folder, profile, {"lens": lens, "aligner": aligner, "entailment": adapters}, processor
    )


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
) -> Bundle:
    rows = train[0].rows
    widths = Widths(rows.states.shape[1], rows.signals.shape[1], rows.entailment.shape[1])
    torch.manual_seed(0)
    model = fit(FusionLabeller(widths), train, validation, epochs, cache.device)
    logits = predict(model, validation, cache.device)
    wrong = [own[:, WRONG] for own in logits]
    decision = choose_decision(validation, wrong, most_false_alarms)
    decision = choose_alerts(validation, [own[:, EARLY] for own in logits], decision)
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
