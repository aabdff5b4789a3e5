"""Divides one machine among the replicas."""

import math
from collections.abc import Mapping

from groundwire.services.settings import Settings

_ANALYZERS, _DETECTORS = 0.6, 0.3  # the rest is for HTTP and Ray itself


def shares(settings: Settings, detectors: int, machine: Mapping[str, float]) -> dict[str, float]:
    """The `cpus` and `gpus` settings that are unset, such that the most replicas allowed all find a place."""
    engines = settings.analyzer_max_replicas if settings.connection else settings.ingress_max_replicas
    parts = {
        "analyzer": _ANALYZERS / engines,
        "detector": _DETECTORS / (detectors * settings.detector_max_replicas),
    }
    found = {}
    for kind, part in parts.items():
        found[f"{kind}_cpus"] = _round_down(part * machine["CPU"])
        found[f"{kind}_gpus"] = _round_down(part * min(machine.get("GPU", 0), 1))
    return {name: share for name, share in found.items() if getattr(settings, name) is None}


def _round_down(share: float) -> float:
    return math.floor(share * 1000) / 1000
