"""The Two-NN intrinsic dimension (Facco et al. 2017) of the pairs' differences."""

import math

import torch
from torch import Tensor

from trimtab.geometry.separation import widened

# Points closer than this share of their length differ by rounding alone.
SAME_POINT = 1e-6


def intrinsic_dim(positive: Tensor, negative: Tensor) -> Tensor:
    """Two-NN dimension for each layer. Duplicates count once; under three distinct points give NaN."""
    return torch.tensor(
        [_two_nn(widened(p) - widened(n)) for p, n in zip(positive, negative, strict=True)],
        device=positive.device,
    )


def _two_nn(points: Tensor) -> float:
    """In d dimensions, P(r₂ / r₁ > x) = x⁻ᵈ for the nearest two distances: fit d through the origin."""
    squares = _distinct_square_distances(points.cpu().double())
    count = len(squares)
    if count < 3:
        return math.nan
    first, second = squares.topk(2, largest=False).values.T
    log_ratio = (second / first).log().sort().values / 2
    log_survival = torch.log1p(-torch.arange(1, count + 1, dtype=torch.float64) / (count + 1))
    return float(-(log_ratio @ log_survival) / (log_ratio @ log_ratio))


def _distinct_square_distances(points: Tensor) -> Tensor:
    """[point, point] without repeated points, and infinite on the diagonal."""
    gram = points @ points.T
    lengths = gram.diagonal()
    squares = (lengths[:, None] + lengths - 2 * gram).fill_diagonal_(math.inf)
    repeats = (squares <= SAME_POINT**2 * lengths).tril().any(1)
    return squares[~repeats][:, ~repeats] if repeats.any() else squares
