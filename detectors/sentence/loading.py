"""Builds a bundle's sentence detectors."""

import torch

from groundwire.detectors.bundle.bundle import Bundle
from groundwire.detectors.bundle.profiles import BaseModel, Profile
from groundwire.detectors.nn.loading import default_device
from groundwire.detectors.sentence.aligner import Aligner
from groundwire.detectors.sentence.cascade import REFEREE, REVIEWER, Cascade
from groundwire.detectors.sentence.entailment import Entailment
from groundwire.detectors.sentence.interface import Dispatcher, LocalDispatcher, Role, SentenceDetector
from groundwire.detectors.sentence.observer import Observer


def load_sentence_detector(
    bundle: Bundle, role: Role, device: torch.device | None = None
) -> SentenceDetector:
    weights = {} if role == "observer" else bundle.tensors(role)
    return build_sentence_detector(bundle.manifest.profile, role, weights, device or default_device())


def build_sentence_detector(
    profile: Profile, role: Role, weights: dict[str, torch.Tensor], device: torch.device
) -> SentenceDetector:
    if role == "entailment":
        return _entailment(profile, weights, device)
    if role == "aligner":
        return Aligner(profile.aligner, weights, device)
    if profile.observer is None:
        raise ValueError(f"the `{profile.name}` profile has no observer of its own")
    return Observer(profile.observer, device)


def _entailment(profile: Profile, weights: dict[str, torch.Tensor], device: torch.device) -> SentenceDetector:
    def tuned(base: BaseModel, prefix: str) -> Entailment:
        own = {name.removeprefix(prefix): t for name, t in weights.items() if name.startswith(prefix)}
        return Entailment(base, own, device)

    first = tuned(profile.entailment, "")
    if profile.reviewer is None:
        return first
    referee = tuned(profile.referee, REFEREE) if profile.referee else None
    return Cascade(first, tuned(profile.reviewer, REVIEWER), referee, profile.gates)


def local_dispatchers(bundle: Bundle, device: torch.device | None = None) -> dict[Role, Dispatcher]:
    own = bundle.manifest.profile.roles
    return {role: LocalDispatcher(load_sentence_detector(bundle, role, device)) for role in own}
