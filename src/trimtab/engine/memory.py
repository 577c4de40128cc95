"""How much goes into one batch."""

import ctypes
import gc
import platform
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import torch

from trimtab.errors import InputError
from trimtab.models.model import Model

T = TypeVar("T")
GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


@dataclass(frozen=True)
class Budget:
    tokens: int  # through a block at once
    cached: int  # tokens whose keys, values and outputs may be kept for every layer
    logits: int  # rows of logits at once

    @staticmethod
    def of(model: Model) -> "Budget":
        config = model.anatomy.config
        heads = getattr(config, "num_attention_heads", None) or 1
        head_dim = getattr(config, "head_dim", None) or model.width // heads
        kv_width = 2 * head_dim * (getattr(config, "num_key_value_heads", None) or heads)
        token_bytes = model.depth * (kv_width + model.width // 2) * model.dtype.itemsize
        memory, tokens, logits = 2**30, 2048, 2**23
        if model.device.type == "cuda":
            free = torch.cuda.mem_get_info(model.device)[0]
            idle = torch.cuda.memory_reserved(model.device) - torch.cuda.memory_allocated(model.device)
            memory = (free + idle) // 3
            tokens = min(2**16, memory // (32 * model.width * model.dtype.itemsize))
            logits = min(2**28, memory // 32)
        sizes = tokens, memory // token_bytes, logits // config.vocab_size
        return Budget(*(max(1, int(size * model.batch_scale)) for size in sizes))


def shrinking(model: Model, work: Callable[[], T]) -> T:
    """Do the work; if the device runs out of memory, halve the batches and do it again."""
    if GLIBC:  # its heap keeps the holes that earlier batches left, which add up to gigabytes
        GLIBC.malloc_trim(0)
    while True:
        try:
            return work()
        except torch.OutOfMemoryError:
            if Budget.of(model).tokens == 1:
                raise InputError(f"{model.device} has too little free memory for even one example") from None
        model.batch_scale /= 2
        gc.collect()
        torch.cuda.empty_cache()
