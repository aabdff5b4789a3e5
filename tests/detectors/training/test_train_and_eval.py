"""A user trains on their own labelled file, evaluates the bundle, and checks answers with it."""

import json
import random
from pathlib import Path

import msgspec
import pytest
import torch
from click.testing import CliRunner

from groundwire.detectors.analyzer import budget
from groundwire.detectors.analyzer.analyzer import Analyzer
from groundwire.detectors.analyzer.cache import SourceCache
from groundwire.detectors.bundle.bundle import Bundle, BundleError
from groundwire.detectors.bundle.profiles import BaseModel
from groundwire.detectors.nn.processor import Processor
from groundwire.detectors.training.data import corpus
from groundwire.detectors.training.data.examples import Example, is_held_out
from groundwire.detectors.training.fit.train import reuse_upstream
from groundwire.services.cli.labelled import read_examples
from groundwire.services.cli.main import main


def labelled(path, count, seed):
    rng = random.Random(seed)
    with path.open("w") as file:
        for number in range(count):
            rooms, said = rng.sample(range(10, 99), 2)
            for value in (rooms, said):
                spans = [] if value == rooms else [{"start": 14, "end": 16, "type": "contradicted"}]
                source = f"The hotel by gate {seed}{number} has {rooms} rooms. It is near the sea."
                print(
                    json.dumps(
                        {"sources": [source], "answer": f"The hotel has {value} rooms.", "spans": spans}
                    ),
                    file=file,
                )
    return str(path)


def groundwire(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.fixture(scope="module")
def trained(tiny, tmp_path_factory):
    """With an observer of its own, as the `paper` profile has."""
    folder = tmp_path_factory.mktemp("trained")
    profile = msgspec.structs.replace(
        tiny.manifest.profile, observer=BaseModel(tiny.manifest.profile.analyzer.name)
    )
    (folder / "profile.json").write_bytes(msgspec.json.encode(profile))
    common = ["--no-built-in", "--cache", folder / "cache"]
    data = [labelled(folder / "a.jsonl", 30, 1), labelled(folder / "b.jsonl", 30, 2)]
    train = ["train", "--data", *data, "--profile", folder / "profile.json", *common]
    groundwire(*train, "--out", folder / "bundle", "--epochs", 40)
    test = labelled(folder / "test.jsonl", 10, 3)
    evaluate = [
        "eval",
        "--data",
        test,
        "--bundle",
        folder / "bundle",
        "--plot",
        folder / "eval.png",
        "--json",
        *common,
    ]
    return folder, train, evaluate


def test_the_bundle_learns_and_serves(trained):
    folder, _, _ = trained
    lines = groundwire(
        "check", folder / "test.jsonl", "--json", "--bundle", folder / "bundle"
    ).stdout.splitlines()
    assert [json.loads(line)["status"] for line in lines] == ["grounded", "flagged"] * 10


def test_evaluation_from_the_cache_equals_running_the_models(trained):
    folder, _, evaluate = trained
    cached, live = (json.loads(groundwire(*evaluate, *extra).stdout)["tasks"] for extra in ([], ["--live"]))
    assert cached["Own"]["span_f1"] > 0.9
    assert cached["Changed"]["evidence_accuracy"] > 0.9
    assert cached["Pooled"] == cached["Own"]
    # The cache rounds states, and this bundle's alerts are a toss-up: one of ten may fall the other way.
    assert cached["Own"].pop("false_alerts") == pytest.approx(live["Own"].pop("false_alerts"), abs=0.11)
    assert cached["Own"] == pytest.approx(live["Own"], abs=0.02)
    assert (folder / "eval.png").read_bytes().startswith(b"\x89PNG")


def test_the_ablation_has_a_row_for_each_method(trained):
    folder, _, evaluate = trained
    rows = json.loads(
        groundwire(*evaluate, "--ablate", folder / "a.jsonl", "--ablate", folder / "b.jsonl").stdout
    )["ablation"]
    assert len(rows) == 8
    assert rows["All fused"]["token_auc"] > rows["Aligner"]["token_auc"]


def test_a_second_run_reads_the_cache(trained, monkeypatch):
    folder, train, _ = trained
    monkeypatch.setattr(Analyzer, "read", lambda *_: pytest.fail("the analyzer ran again"))
    groundwire(*train, "--out", folder / "again", "--epochs", 1)
    assert (
        Bundle.open(folder / "again")
        .tensors("lens")["lens"]
        .equal(Bundle.open(folder / "bundle").tensors("lens")["lens"])
    )


def test_calibrate_gives_a_threshold_at_which_check_does_as_it_says(trained, tiny):
    folder, _, _ = trained
    data, bundle = folder / "a.jsonl", ["--bundle", tiny.folder]
    asked = ["calibrate", data, *bundle, "--plot", folder / "calibration.png", "--false-alarms"]
    found = json.loads(groundwire(*asked, 0.2, "--json").stdout)
    lines = groundwire(
        "check", data, "--json", *bundle, "--threshold", found["threshold"]
    ).stdout.splitlines()
    flagged = [json.loads(line)["status"] == "flagged" for line in lines]
    assert 0 < sum(flagged[::2]) / 30 == pytest.approx(found["false_alarms"]["share"], abs=1e-4)
    assert sum(flagged[1::2]) / 30 == pytest.approx(found["caught"]["share"], abs=1e-4)
    assert found["false_alarms"]["share"] <= 0.2
    assert (folder / "calibration.png").read_bytes().startswith(b"\x89PNG")
    assert f"--threshold {found['threshold']}" in groundwire(*asked, 0.2).stdout
    assert "too few labels" in groundwire(*asked, 0.01, status=2).stderr


def test_adapting_reads_no_built_in_data_and_says_whether_it_helped(trained, tiny, monkeypatch):
    folder, _, _ = trained
    monkeypatch.setattr(corpus, "built_in_examples", lambda *_: pytest.fail("built-in data was read"))
    adapt = ["train", "--cache", folder / "cache", "--epochs", 30, "--out", folder / "adapted", "--data"]
    output = groundwire(*adapt, folder / "a.jsonl", folder / "b.jsonl", "--reuse", tiny.folder).stdout
    assert "Before" in output and "is better on the held-out groups" in output
    assert (
        "overwrite" in groundwire(*adapt, folder / "a.jsonl", "--reuse", folder / "adapted", status=2).stderr
    )


def test_a_bundle_that_learnt_from_wrong_labels_is_called_worse(trained):
    folder, _, _ = trained
    rows = [json.loads(line) for name in "ab" for line in (folder / f"{name}.jsonl").read_text().splitlines()]
    for number, (right, wrong) in enumerate(zip(rows[::2], rows[1::2], strict=True)):
        right["group"] = wrong["group"] = str(number)
        if not is_held_out(Example(id="", task="", group=str(number), sources=(), answer="")):
            right["spans"], wrong["spans"] = wrong["spans"], right["spans"]
    (folder / "swapped.jsonl").write_text("\n".join(map(json.dumps, rows)))
    adapt = ["train", "--data", folder / "swapped.jsonl", "--reuse", folder / "bundle", "--epochs", 60]
    assert "is worse" in groundwire(*adapt, "--cache", folder / "cache", "--out", folder / "worse").stdout


def test_too_little_data_is_refused_at_once(tmp_path):
    result = groundwire("train", "--data", labelled(tmp_path / "one.jsonl", 1, 1), "--no-built-in", status=2)
    assert "give more groups" in result.stderr


def test_a_bundle_from_a_later_format_or_not_shipped_says_so(tmp_path):
    (tmp_path / "manifest.json").write_text('{"format": 3, "parts": []}')
    with pytest.raises(BundleError, match="has format 3"):
        Bundle.open(tmp_path)
    with pytest.raises(BundleError, match="groundwire train --profile large"):
        Bundle.open("large")


def test_caching_opens_no_more_answers_than_the_analyzer_has_room_for(tiny, tmp_path, monkeypatch):
    examples = read_examples((Path(labelled(tmp_path / "a.jsonl", 3, 1)),), "train", {})
    roomy = reuse_upstream(tiny, tmp_path / "roomy", Processor())
    roomy.fill(examples)
    monkeypatch.setattr(SourceCache, "spare_slots", 0)
    monkeypatch.setattr(budget, "_CPU_CACHE_BYTES", 800_000)  # two of them at a time
    tight = reuse_upstream(tiny, tmp_path / "tight", Processor())
    tight.fill(examples)
    for example in examples:
        torch.testing.assert_close(tight.word_states(example), roomy.word_states(example), atol=0.07, rtol=0)
