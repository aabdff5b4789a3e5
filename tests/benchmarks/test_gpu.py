"""`python -m benchmarks.gpu`, on whatever processor is here."""

import json
import os
import subprocess
import sys
from pathlib import Path

import torch
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.gpu.__main__ import main
from benchmarks.gpu.capacity import most_streams
from groundwire.detectors.nn.processor import Processor
from groundwire.detectors.sentence import verifier

ROOT = Path(__file__).parents[2]


def test_it_runs_with_neither_ray_nor_kafka(tiny, cases, tmp_path):
    for missing in ("ray", "kafka"):
        (tmp_path / f"{missing}.py").write_text("raise ImportError")
    (tmp_path / "data.jsonl").write_text(json.dumps(cases["returns_paraphrase"]))
    options = {
        "data": tmp_path / "data.jsonl",
        "bundle": tiny.folder,
        "baseline": tiny.manifest.profile.aligner.name,
        "precision": "exact",
        "engines": 2,
        "rate": 1000,
        "lag-ms": 600_000,
        "most-streams": 3,
    }
    command = [
        sys.executable,
        "-m",
        "benchmarks.gpu",
        *(f"--{name}={value}" for name, value in options.items()),
    ]
    path = {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(ROOT)])}
    output = subprocess.check_output(command, cwd=ROOT, env=os.environ | path, text=True)
    for model in (
        "analyzer states",
        "entailment labels",
        "entailment attention",
        "aligner cosines",
        "word scores",
    ):
        assert model in output
    assert "Groundwire: 3 streams" in output and "Baseline, batched in" in output


def test_a_model_that_disagrees_with_the_cpu_fails_the_check(tiny, monkeypatch):
    made = verifier.frozen_linear

    def wrong(weight, bias, processor, int8):
        return made(weight * (1 if processor == Processor() else torch.nan), bias, processor, int8=False)

    monkeypatch.setattr(verifier, "frozen_linear", wrong)
    result = CliRunner().invoke(main, [f"--bundle={tiny.folder}", "--precision=exact"])
    assert result.exit_code == 1
    assert [
        line.split()[0] for line in result.output.splitlines() if "labels" in line and "FAILED" in line
    ] == ["entailment"]


@given(capacity=st.integers(0, 5000), first=st.integers(1, 12))
def test_the_search_ends_within_a_tenth_and_never_doubles_past_its_limit(capacity, first):
    tried = []
    found = most_streams(lambda streams: tried.append(streams) or streams <= capacity, first, 4096)
    assert min(capacity, 4096) / 1.1 - 1 < found <= min(capacity, 4096)
    assert len(tried) < 20 and max(tried) <= min(max(2 * capacity, first), 4096)
