"""Opens a format 1 bundle as format 2, in memory. Its weights are kept."""

from typing import TYPE_CHECKING, Any

from groundwire.detectors.bundle.manifest import FORMAT

if TYPE_CHECKING:
    from torch import Tensor

# Its NLI models read the premise again with each sentence. Each has a weight and a range of doubt.
_TIERS = {"entailment": (0.12, (-100, 100)), "reviewer": (0.28, (-0.4, 100)), "referee": (0.6, (-0.5, 3))}
_PREFIXES = {"reviewer.": "tier1.", "referee.": "tier2."}
# Two features said that a sentence had skipped the models, and ten now say where a word comes from.
_DROPPED_FEATURES, _ADDED_FEATURES = (57, 58), 10
_FEATURE_TENSORS = {"features.0.weight": 0.0, "feature_scale.mean": 0.0, "feature_scale.deviation": 1.0}


def migrate_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    profile = dict(manifest.get("profile", {}))
    profile["tiers"] = [
        {"model": model, "reads_once": False, "weight": weight, "doubt": doubt}
        for name, (weight, doubt) in _TIERS.items()
        if (model := profile.pop(name, None))
    ]
    return manifest | {"format": FORMAT, "profile": {"premise_chars": 560} | profile}


def migrate_tensors(part: str, tensors: dict[str, "Tensor"]) -> dict[str, "Tensor"]:
    from torch.nn.functional import pad

    if part == "entailment":
        for old, new in _PREFIXES.items():
            tensors = {name.replace(old, new, 1): tensor for name, tensor in tensors.items()}
    if part == "fusion":
        for name, neutral in _FEATURE_TENSORS.items():
            kept = [column for column in range(tensors[name].shape[-1]) if column not in _DROPPED_FEATURES]
            tensors[name] = pad(tensors[name][..., kept], (0, _ADDED_FEATURES), value=neutral)
    return tensors
