"""A bundle that release 69ee084 wrote still opens."""

import json
import shutil
from pathlib import Path

import msgspec
import torch
from safetensors.torch import load_file, save_file

from groundwire.detectors.bundle.bundle import Bundle
from tests.support.streams import check, exact_engine

RELEASED = json.loads((Path(__file__).parents[2] / "support" / "format_1_manifest.json").read_text())
OLD_FEATURES = 109


def test_the_released_manifest_keeps_its_models_and_thresholds(tmp_path):
    (tmp_path / "manifest.json").write_text(json.dumps(RELEASED))
    manifest = Bundle.open(tmp_path).manifest
    models = [RELEASED["profile"][name] for name in ("entailment", "reviewer", "referee")]
    assert [msgspec.to_builtins(tier.model) for tier in manifest.profile.tiers] == models
    assert not any(tier.reads_once for tier in manifest.profile.tiers)
    assert RELEASED["decision"].items() <= msgspec.to_builtins(manifest.decision).items()
    assert (manifest.name, manifest.profile.premise_chars, manifest.validation) == (
        "small-1",
        560,
        RELEASED["validation"],
    )


def test_its_weights_are_kept_and_it_checks_an_answer(tiny, tmp_path, cases):
    folder = Path(shutil.copytree(tiny.folder, tmp_path / "old"))
    profile = msgspec.to_builtins(tiny.manifest.profile)
    nli = dict.fromkeys(("entailment", "reviewer", "referee"), profile["tiers"][0]["model"])
    models = {name: profile[name] for name in ("analyzer", "aligner")} | nli
    manifest = RELEASED | {
        "profile": RELEASED["profile"] | models,
        "widths": msgspec.to_builtins(tiny.manifest.widths),
    }
    (folder / "manifest.json").write_text(json.dumps(manifest))
    fusion = {name: tensor.clone() for name, tensor in load_file(tiny.folder / "fusion.safetensors").items()}
    fusion["features.0.weight"] = torch.randn(64, OLD_FEATURES)
    fusion["feature_scale.mean"], fusion["feature_scale.deviation"] = (
        torch.rand(OLD_FEATURES),
        torch.ones(OLD_FEATURES),
    )
    save_file(fusion, folder / "fusion.safetensors")
    adapters = {
        f"{prefix}2.mix.{name}": torch.randn(shape) / 9
        for prefix in ("", "reviewer.", "referee.")
        for name, shape in (("up", (32, 16)), ("down", (16, 32)))
    }
    save_file(adapters, folder / "entailment.safetensors")

    bundle = Bundle.open(folder)
    assert bundle.tensors("entailment")["tier2.2.mix.up"].equal(adapters["referee.2.mix.up"])
    old, new = fusion.pop("features.0.weight"), bundle.tensors("fusion")["features.0.weight"]
    assert new[:, :57].equal(old[:, :57]) and new[:, 57:107].equal(old[:, 59:]) and not new[:, 107:].any()
    assert all(
        bundle.tensors("fusion")[name].equal(own)
        for name, own in fusion.items()
        if "feature_scale" not in name
    )
    case = cases["router_reset_list"]
    assert check(exact_engine(bundle), case).release == len(case["answer"])
