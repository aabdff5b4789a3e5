"""Builds a bundle's sentence detectors. Each is imported when it is built, so a replica pays for its own."""

from torch import Tensor

from groundwire.detectors.bundle.bundle import Bundle
from groundwire.detectors.bundle.profiles import BaseModel, Profile
from groundwire.detectors.nn.processor import Processor
from groundwire.detectors.sentence.cascade import REFEREE, REVIEWER, Cascade
from groundwire.detectors.sentence.interface import Dispatcher, LocalDispatcher, Role, SentenceDetector


def local_dispatchers(bundle: Bundle, processor: Processor) -> dict[Role, Dispatcher]:
    roles = bundle.manifest.profile.roles
    return {role: LocalDispatcher(load_sentence_detector(bundle, role, processor)) for role in roles}


def load_sentence_detector(bundle: Bundle, role: Role, processor: Processor) -> SentenceDetector:
    weights = {} if role == "observer" else bundle.tensors(role)
    return build_sentence_detector(bundle.manifest.profile, role, weights, processor)


def build_sentence_detector(
    profile: Profile, role: Role, weights: dict[str, Tensor], processor: Processor
) -> SentenceDetector:
    if role == "entailment":
        return _entailment(profile, weights, processor)
    if role == "aligner":
        from groundwire.detectors.sentence.aligner import Aligner

        return Aligner(profile.aligner, weights, processor)
    if profile.observer is None:
        raise ValueError(f"the `{profile.name}` profile has no observer of its own")
    from groundwire.detectors.sentence.observer import Observer

    return Observer(profile.observer, processor)


def tuned_entailment(
    base: BaseModel, prefix: str, weights: dict[str, Tensor], processor: Processor
) -> SentenceDetector:
    """One NLI model, with the adapters whose names have that prefix."""
    from groundwire.detectors.sentence.entailment import Entailment

    own = {name.removeprefix(prefix): tensor for name, tensor in weights.items() if name.startswith(prefix)}
    return Entailment(base, own, processor)


def _entailment(profile: Profile, weights: dict[str, Tensor], processor: Processor) -> SentenceDetector:
    first = tuned_entailment(profile.entailment, "", weights, processor)
    if profile.reviewer is None:
        return first
    reviewer = tuned_entailment(profile.reviewer, REVIEWER, weights, processor)
    referee = tuned_entailment(profile.referee, REFEREE, weights, processor) if profile.referee else None
    return Cascade(first, reviewer, referee, profile.gates)
