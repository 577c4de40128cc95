"""How far two classes lie apart. Inputs are [layer, row, dim]; results are [layer], NaN where undefined."""

import torch
from torch import Tensor


def widened(rows: Tensor) -> Tensor:
    """At least float32: squares of activations overflow float16."""
    return rows.to(torch.promote_types(rows.dtype, torch.float32))


def signal(positive: Tensor, negative: Tensor) -> Tensor:
    """‖μ‖², where μ is the difference of the class means."""
    return (widened(positive).mean(1) - widened(negative).mean(1)).square().sum(-1)


def noise(positive: Tensor, negative: Tensor) -> Tensor:
    """tr Σ⁺ + tr Σ⁻, from the sample covariances."""
    return _spread(widened(positive)) + _spread(widened(negative))


def snr(positive: Tensor, negative: Tensor) -> Tensor:
    """‖μ‖² / (tr Σ⁺ + tr Σ⁻)."""
    return signal(positive, negative) / noise(positive, negative)


def alignment(positive: Tensor, negative: Tensor) -> Tensor:
    """The mean cosine of each pair's difference with μ. A pair that does not differ counts as 0."""
    differences = widened(positive) - widened(negative)
    mean = differences.mean(1, keepdim=True)
    along = (differences @ mean.mT).squeeze(-1)
    return (along * inverse(differences.norm(dim=-1))).mean(1) / mean.norm(dim=(1, 2))


def inverse(lengths: Tensor) -> Tensor:
    """1 / length, and 0 for a length of 0."""
    return torch.where(lengths == 0, 0, 1 / lengths)


def _spread(rows: Tensor) -> Tensor:
    return (rows - rows.mean(1, keepdim=True)).norm(dim=-1).square().sum(1) / (rows.shape[1] - 1)
