"""Builds a bundle's sentence detectors. Each is imported when it is built, so a replica pays for its own."""

from torch import Tensor

from groundwire.detectors.bundle.bundle import Bundle
from groundwire.detectors.bundle.profiles import Profile
from groundwire.detectors.nn.processor import Processor
from groundwire.detectors.sentence.cascade import Cascade, tier_prefix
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
        return _verifier(profile, weights, processor)
    if role == "aligner":
        from groundwire.detectors.sentence.aligner import Aligner

        return Aligner(profile.aligner, weights, processor)
    if profile.observer is None:
        raise ValueError(f"the `{profile.name}` profile has no observer of its own")
    from groundwire.detectors.sentence.observer import Observer

    return Observer(profile.observer, processor)


def _verifier(profile: Profile, weights: dict[str, Tensor], processor: Processor) -> SentenceDetector:
    from groundwire.detectors.sentence.verifier import Verifier

    models = [
        Verifier(tier, tier_tuning(weights, number), processor, None if number else profile.rereading)
        for number, tier in enumerate(profile.tiers)
    ]
    return Cascade(profile.tiers, models)


def tier_tuning(weights: dict[str, Tensor], number: int) -> dict[str, Tensor]:
    prefix = tier_prefix(number)
    own = {name.removeprefix(prefix): tensor for name, tensor in weights.items() if name.startswith(prefix)}
    return {name: tensor for name, tensor in own.items() if not name.startswith("tier")}
