"""Where the models run, and in which number formats."""

import ctypes
import logging
import os
import sys
from typing import Literal, NamedTuple

import torch

Precision = Literal["fast", "exact"]
_log = logging.getLogger(__name__)
_CPU = torch.device("cpu")
_KEPT_KERNELS = 320
_FIRST_GPU_WITH_BF16 = 8
_OMP_PAUSE_SOFT = 1


class Processor(NamedTuple):
    """The defaults are a CPU that rounds nothing, which is what the others are checked against."""

    device: torch.device = _CPU
    floats: torch.dtype = torch.float32  # of attention, and of the products that are not int8
    analyzer_int8: bool = False
    entailment_int8: bool = False
    gpu_share: float | None = None  # of the GPU's memory, where several replicas divide it

    @property
    def is_gpu(self) -> bool:
        return self.device.type == "cuda"

    @property
    def cached(self) -> torch.dtype:
        """Of keys and values. A CPU's bf16 products would copy them, and build a kernel for each length."""
        return self.floats if self.is_gpu else torch.float32

    def __str__(self) -> str:
        gpu = self.is_gpu and f"{self.device} ({torch.cuda.get_device_name(self.device)})"
        floats = str(self.floats).removeprefix("torch.")
        analyzer, entailment = (
            "int8" if own else floats for own in (self.analyzer_int8, self.entailment_int8)
        )
        return f"{gpu or 'the CPU'}, with the analyzer in {analyzer} and entailment in {entailment}"


def choose_processor(precision: Precision = "fast", gpu_share: float | None = None) -> Processor:
    """Without a `gpu_share` it takes a GPU if there is one. With a share of 0 it never touches one."""
    processor = _gpu(gpu_share) if gpu_share != 0 and torch.cuda.is_available() else _cpu()
    if precision == "exact":
        # Entailment may stay in int8: a CPU reads each sentence alone, and so rounds it the same every time.
        processor = processor._replace(floats=torch.float32, analyzer_int8=False)
    _log.info("the models run on %s", processor)
    return processor


def share_cores() -> None:
    """For the thread that loaded the models, before an engine's thread runs them beside the user's program.

    OpenMP's workers spin while they wait for each other, so one that loses its core stalls them all. And each
    thread that calls torch gets its own: once they outnumber the cores, they sleep after every operation.
    """
    if "OMP_NUM_THREADS" not in os.environ:
        cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
        torch.set_num_threads(max(1, min(torch.get_num_threads(), cores - 1)))
    if end_workers := getattr(ctypes.CDLL(torch._C.__file__), "omp_pause_resource_all", None):
        end_workers(_OMP_PAUSE_SOFT)


def _gpu(share: float | None) -> Processor:
    # cuDNN's attention builds a plan for each new shape, and nearly every batch has a new one.
    torch.backends.cuda.enable_cudnn_sdp(False)
    # Older GPUs only emulate bf16, and language models that were trained in it can overflow fp16.
    has_bf16 = torch.cuda.get_device_capability()[0] >= _FIRST_GPU_WITH_BF16
    return Processor(torch.device("cuda"), torch.bfloat16 if has_bf16 else torch.float32, gpu_share=share)


def _cpu() -> Processor:
    # oneDNN and its wrapper each keep 1,024 kernels, one for each shape met, which grows to over 600 MB.
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, str(_KEPT_KERNELS))
    features = torch.cpu.get_capabilities()
    has_int8 = bool(features.get("avx2")) and torch.backends.mkldnn.is_available()
    if has_int8 and features.get("avx512_bf16"):
        return Processor(floats=torch.bfloat16, entailment_int8=True)
    return Processor(analyzer_int8=has_int8, entailment_int8=has_int8)
