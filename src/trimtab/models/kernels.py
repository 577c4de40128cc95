"""Faster kernels for layers whose arithmetic is known. They change results by rounding alone."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

# On AMD processors torch's default float32 product skips the widest vector units; oneDNN uses them.
ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")
WIDE = torch.backends.cpu.get_cpu_capability() == "AVX512"  # only then does it repay transposed weights
ONEDNN_ROWS = 8  # below this, reading the weights is all the work

PLAIN_RMS_NORMS = {
    f"{family}RMSNorm"
    for family in ("Llama", "Mistral", "Mixtral", "Phi3", "Qwen2", "Qwen2Moe", "Qwen3", "Qwen3Moe", "Granite")
}


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x Wᵀ + b."""
    fast = ONEDNN and x.is_cpu and x.dtype == torch.float32 and x.numel() >= ONEDNN_ROWS * x.shape[-1]
    if fast and not x.requires_grad and (WIDE or weight.is_contiguous()):
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    return functional.linear(x, weight, bias)


def faster_forward(module: Any) -> Callable[[Tensor], Tensor] | None:
    """A replacement for the module's forward, if there is one."""
    kind = type(module).__name__
    if type(module) is nn.Linear and type(module.weight) in (Tensor, nn.Parameter):
        return partial(linear, weight=module.weight, bias=module.bias)
    if kind == "Conv1D":
        return partial(linear, weight=module.weight.T, bias=module.bias)
    if kind == "NewGELUActivation":
        return partial(functional.gelu, approximate="tanh")
    if kind in PLAIN_RMS_NORMS and module.weight.is_cuda:
        weight = module.weight
        return partial(
            functional.rms_norm, normalized_shape=weight.shape, weight=weight, eps=module.variance_epsilon
        )
    return None
