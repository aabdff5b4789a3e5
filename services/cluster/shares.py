"""Divides one machine among the replicas."""

import math
from collections.abc import Mapping

from groundwire.services.settings import Settings

# The verifier takes most of a CPU's time, and the analyzer's cache most of a GPU's memory. The rest is for
# HTTP and Ray itself.
_CORES = {"analyzer": 0.3, "detector": 0.6}
_GPU = {"analyzer": 0.6, "detector": 0.3}


def shares(settings: Settings, detectors: int, machine: Mapping[str, float]) -> dict[str, float]:
    """The `cpus` and `gpus` settings that are unset, such that the most replicas allowed all find a place."""
    engines = settings.analyzer_max_replicas if settings.connection else settings.ingress_max_replicas
    replicas = {"analyzer": engines, "detector": detectors * settings.detector_max_replicas}
    found = {}
    for kind, count in replicas.items():
        found[f"{kind}_cpus"] = _round_down(_CORES[kind] / count * machine["CPU"])
        found[f"{kind}_gpus"] = _round_down(_GPU[kind] / count * min(machine.get("GPU", 0), 1))
    return {name: share for name, share in found.items() if getattr(settings, name) is None}


def _round_down(share: float) -> float:
    return math.floor(share * 1000) / 1000
