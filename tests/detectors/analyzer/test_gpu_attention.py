"""The Triton kernel without a GPU: its numbers in Triton's interpreter, and its real compilation."""

import os
import random
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import triton
from triton.backends.compiler import GPUTarget

from groundwire.detectors.analyzer import gpu_attention
from groundwire.detectors.analyzer.attention import Run, TiledAttention
from groundwire.detectors.nn.processor import Processor, choose_processor
from tests.conftest import NO_GPU

SHAPES = [(3, 64), (1, 64), (7, 128), (2, 8)]  # heads that share a key head, and their depth


def assert_matches_plain_products(attention, processor, shared_by, depth, tolerance):
    rng = random.Random(depth)
    torch.manual_seed(0)
    cached, runs = torch.full((4, 2000, depth), torch.nan), []  # whatever no run owns must not be read
    for number, (tokens, before, sources) in enumerate(
        [(1, 70, 130), (1, 0, 0), (5, 9, 64), (75, 3, 0), (30, 60, 1)]
    ):
        lane = 400 * number + rng.randrange(9)
        runs.append(Run([0] * tokens, lane, before, range(lane + 200, lane + 200 + sources)))
        cached[:, lane : lane + before + tokens].normal_()
        cached[:, lane + 200 : lane + 200 + sources].normal_()
    queries = 2 * torch.randn(2, sum(len(run.tokens) for run in runs), shared_by, depth) / depth**0.5
    expected = TiledAttention(runs, shared_by, Processor())(queries, cached)
    found = attention(runs, shared_by, processor)(
        *(part.to(processor.device, processor.floats) for part in (queries, cached))
    )
    torch.testing.assert_close([part.float().cpu() for part in found], list(expected), atol=tolerance, rtol=0)


def test_interpreted_it_matches_plain_products():
    """In a process of its own, as Triton chooses its interpreter when it is imported."""
    command = [sys.executable, "-m", "tests.detectors.analyzer.test_gpu_attention"]
    output = subprocess.check_output(
        command, env=os.environ | {"TRITON_INTERPRET": "1"}, cwd=Path(__file__).parents[3]
    )
    assert output.count(b"matches") == len(SHAPES)


@pytest.mark.skipif(not torch.cuda.is_available(), reason=NO_GPU)
@pytest.mark.parametrize(("shared_by", "depth"), SHAPES)
@pytest.mark.parametrize(("precision", "tolerance"), [("exact", 1e-4), ("fast", 0.08)])
def test_on_a_gpu_it_matches_plain_products(shared_by, depth, precision, tolerance):
    assert_matches_plain_products(
        gpu_attention.KernelAttention, choose_processor(precision), shared_by, depth, tolerance
    )


@pytest.mark.parametrize(
    ("capability", "dtype", "shared_bytes", "shape", "rows"),
    [
        (90, torch.bfloat16, 227 << 10, SHAPES[0], 16),
        (86, torch.bfloat16, 99 << 10, SHAPES[2], 64),
        (75, torch.float32, 64 << 10, SHAPES[0], 64),
    ],
    ids=["H100", "A10", "T4"],
)
def test_it_compiles_and_fits_in_shared_memory(capability, dtype, shared_bytes, shape, rows):
    sizes = gpu_attention.kernel_sizes(*shape, rows, dtype)
    floats = dict.fromkeys(
        ("queries", "keys", "values", "output"), "*bf16" if dtype.itemsize == 2 else "*fp32"
    )
    signature = {"table": "*i32", **floats, "shares": "*fp32", "all_rows": "i32", "slots": "i32"}
    aligned = {(place,): [["tt.divisibility", 16]] for place in range(6)}
    source = triton.compiler.ASTSource(
        gpu_attention.attend, signature | dict.fromkeys(sizes, "constexpr"), sizes, aligned
    )
    kernel = triton.compile(source, GPUTarget("cuda", capability, 32))
    assert kernel.asm["cubin"]
    assert kernel.metadata.shared <= shared_bytes


if __name__ == "__main__":
    for shape in SHAPES:
        assert_matches_plain_products(gpu_attention.KernelAttention, Processor(), *shape, 1e-4)
        print(shape, "matches")
