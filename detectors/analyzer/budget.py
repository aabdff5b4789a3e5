"""How much memory the key-value cache takes when no setting says."""

import torch

from groundwire.detectors.nn.processor import Processor

_CPU_CACHE_BYTES = 4 << 30
_SHARE_OF_A_FREE_GPU = 0.6  # in the caller's own process, beside whatever else it runs there
_CUDA_CONTEXT_BYTES = 600 << 20  # each process's, which torch does not count


def default_cache_bytes(processor: Processor, scratch_bytes: int) -> int:
    """Call it once the weights are loaded. A replica's share has to hold them and a step's scratch too."""
    if not processor.is_gpu:
        return _CPU_CACHE_BYTES
    free, total = torch.cuda.mem_get_info(processor.device)
    if processor.gpu_share is None:
        room = _SHARE_OF_A_FREE_GPU * free
    else:
        held = torch.cuda.memory_reserved(processor.device) + _CUDA_CONTEXT_BYTES
        room = min(processor.gpu_share * total - held, free)
    if room <= scratch_bytes:
        raise ValueError(
            f"the analyzer has {max(room, 0) / 1e9:.1f} GB of the GPU, and needs "
            f"{scratch_bytes / 1e9:.1f} GB before any cache: raise `analyzer_gpus`, "
            "or free some of the GPU's memory"
        )
    return int(room) - scratch_bytes
