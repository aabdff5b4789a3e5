"""What is chosen for this machine, and for hardware that is not here, as torch would describe it."""

import os
import subprocess
import sys

import pytest
import torch

from groundwire.detectors.analyzer.budget import default_cache_bytes
from groundwire.detectors.nn.processor import choose_processor

GB = 10**9


@pytest.fixture
def gpu(monkeypatch):
    state = {"capability": (9, 0), "free": 78 * GB, "total": 80 * GB}
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: state["capability"])
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Some GPU")
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (state["free"], state["total"]))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _: 2 * GB)
    yield state
    torch.backends.cuda.enable_cudnn_sdp(True)


def test_a_gpu_is_named_in_the_log_and_does_not_use_cudnn_attention(gpu, caplog):
    caplog.set_level("INFO")
    assert choose_processor().floats == torch.bfloat16
    assert "cuda (Some GPU), with the analyzer in bfloat16" in caplog.text
    assert not torch.backends.cuda.cudnn_sdp_enabled()


def test_a_t4_and_exact_precision_get_fp32(gpu):
    assert choose_processor("exact").floats == torch.float32
    gpu["capability"] = (7, 5)
    assert (choose_processor().is_gpu, choose_processor().floats) == (True, torch.float32)


def test_no_share_of_a_gpu_is_the_cpu(gpu):
    assert not choose_processor(gpu_share=0).is_gpu


def test_analyzers_that_start_together_keep_to_their_shares_with_their_weights_and_scratch(gpu):
    cache = default_cache_bytes(choose_processor(gpu_share=0.5), scratch_bytes=3 * GB)
    assert 39 * GB < cache + 3 * GB + 2 * GB < 40 * GB
    gpu["free"] = 10 * GB
    assert default_cache_bytes(choose_processor(gpu_share=0.5), 3 * GB) == 7 * GB
    with pytest.raises(ValueError, match="raise `analyzer_gpus`"):
        default_cache_bytes(choose_processor(gpu_share=0.05), 3 * GB)


@pytest.mark.parametrize(
    ("features", "precision", "formats"),
    [
        (["avx2", "avx512_bf16"], "fast", (torch.bfloat16, False, True)),
        (["avx2", "avx512_vnni"], "fast", (torch.float32, True, True)),
        (["avx2"], "exact", (torch.float32, False, True)),
        (["neon"], "fast", (torch.float32, False, False)),
    ],
)
def test_a_cpu_gets_the_formats_that_it_has(features, precision, formats, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: dict.fromkeys(features, True))
    processor = choose_processor(precision, gpu_share=0)
    assert (processor.floats, processor.analyzer_int8, processor.entailment_int8) == formats


SHARING = """
import os, time, torch
from groundwire.detectors.nn.processor import share_cores

os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
torch.set_num_threads(2)
torch.ones(10**6).exp()
tasks = lambda: len(os.listdir("/proc/self/task"))
before, deadline = tasks(), time.monotonic() + 10
share_cores()
while tasks() >= before and time.monotonic() < deadline:
    time.sleep(0.01)
print(torch.get_num_threads(), tasks() < before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(("chosen", "threads"), [({}, "1"), ({"OMP_NUM_THREADS": "2"}, "2")])
def test_sharing_spares_a_core_unless_told_not_to_and_ends_the_loaders_workers(chosen, threads):
    variables = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"} | chosen
    printed = subprocess.check_output([sys.executable, "-c", SHARING], env=variables, text=True)
    assert printed.split() == [threads, "True"]
