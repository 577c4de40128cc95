"""Attention under a mask of our own making."""

from contextlib import nullcontext

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from trimtab.models.shadow import Scoring

GPU_KERNELS = [SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]  # cuDNN plans anew for every shape


def as_bias(visible: Tensor, dtype: torch.dtype) -> Tensor:
    """A boolean mask as numbers to add to scores."""
    return torch.zeros_like(visible, dtype=dtype).masked_fill_(~visible, -torch.inf)


def attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor, scoring: Scoring) -> Tensor:
    """Inputs and result are [row, token, head, dim]; `bias` is [row, query, key]."""
    rows, length, heads, dim = query.shape
    shared_heads = key.shape[2]
    group = heads // shared_heads
    key, value = key.transpose(1, 2), value.transpose(1, 2)
    if scoring.softcap is None and scoring.sinks is None and length > 1 and query.is_cpu:
        mixed = scaled_dot_product_attention(
            query.transpose(1, 2), key, value, bias[:, None], scale=scoring.scale, enable_gqa=group > 1
        )
        return mixed.transpose(1, 2)
    # Heads that share keys go side by side along the query axis, so that the keys are read once.
    query = query.transpose(1, 2).reshape(rows, shared_heads, group * length, dim)
    bias = bias[:, None].repeat(1, 1, group, 1) if length > 1 else bias[:, None]
    if scoring.softcap is None and scoring.sinks is None:
        with sdpa_kernel(GPU_KERNELS) if query.is_cuda else nullcontext():
            mixed = scaled_dot_product_attention(query, key, value, bias, scale=scoring.scale)
    else:
        scores = (query @ key.mT).float() * (scoring.scale or dim**-0.5)
        if scoring.softcap is not None:
            scores = (scores / scoring.softcap).tanh() * scoring.softcap
        scores = scores + bias
        total = scores.logsumexp(-1, keepdim=True)
        if scoring.sinks is not None:
            total = total.logaddexp(scoring.sinks.repeat_interleave(length).view(1, shared_heads, -1, 1))
        mixed = (scores - total).exp().to(value.dtype) @ value
    return mixed.reshape(rows, heads, length, -1).transpose(1, 2)
