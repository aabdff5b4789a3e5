"""Builds a bundle's detectors."""

from collections.abc import Mapping

import torch

from groundwire.detectors.aligner import Aligner
from groundwire.detectors.analyzer.analyzer import Analyzer
from groundwire.detectors.bundle import Bundle
from groundwire.detectors.entailment import Entailment
from groundwire.detectors.fused import FusedDetector
from groundwire.detectors.language import is_foreign
from groundwire.detectors.observer import Observer
from groundwire.detectors.pretrained import default_device
from groundwire.detectors.profiles import BaseModel, Profile
from groundwire.detectors.review import REFEREE, REVIEWER, Reviewed
from groundwire.detectors.sentence_detector import Dispatcher, LocalDispatcher, Role, SentenceDetector
from groundwire.detectors.sources.values import find_values

_CPU_CACHE_BYTES = 4 << 30
_GPU_CACHE_SHARE = 0.6


def roles(profile: Profile) -> list[Role]:
    return ["entailment", "aligner", "observer"] if profile.observer else ["entailment", "aligner"]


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
    return Reviewed(first, tuned(profile.reviewer, REVIEWER), referee)


def local_dispatchers(bundle: Bundle, device: torch.device | None = None) -> dict[Role, Dispatcher]:
    own = roles(bundle.manifest.profile)
    return {role: LocalDispatcher(load_sentence_detector(bundle, role, device)) for role in own}


def load_tables() -> None:
    """The language and unit tables take seconds to load, which the first stream to need them would pay."""
    is_foreign("Guests get free breakfast on weekdays.")
    find_values("5 km")


def default_cache_bytes(device: torch.device) -> int:
    return (
        int(_GPU_CACHE_SHARE * torch.cuda.mem_get_info(device)[0])
        if device.type == "cuda"
        else _CPU_CACHE_BYTES
    )


def load_detector(
    bundle: Bundle,
    dispatchers: Mapping[Role, Dispatcher] | None = None,
    cache_bytes: int | None = None,
    device: torch.device | None = None,
) -> FusedDetector:
    """Without `dispatchers` the sentence detectors run in this process."""
    device = device or default_device()
    if dispatchers is None:
        dispatchers = local_dispatchers(bundle, device)
    lens = bundle.tensors("lens")["lens"]
    analyzer = Analyzer(bundle.manifest.profile, lens, device, cache_bytes or default_cache_bytes(device))
    return FusedDetector(bundle, analyzer, dispatchers)
