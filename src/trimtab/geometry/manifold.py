"""Manifold capacity: 2 / N_crit, where a random projection to N_crit dimensions just separates two classes.

N_crit is the mean squared length of a Gaussian probe's projection on the cone that the positives and the
negated negatives span (Chou et al. 2026).
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy import optimize, stats
from torch import Tensor

from trimtab.geometry.separation import inverse

# The penalties of ADMM fall, so that both the large and the small eigenvalues of the Gram matrix get a turn.
PENALTIES = (0.3, 0.05, 0.005)
STEPS = 20
RELAXATION = 1.7
TOLERANCE = 1e-3


@dataclass(frozen=True)
class CapacitySettings:
    """Capacity depends on these, so compare only values that share them. The defaults suit real models."""

    rows: int = 50
    """At most this many rows of each class are used."""
    probes: int = 200
    gaussianise: bool = True
    """Replace each feature by the normal quantiles of its ranks, so that no outsized feature dominates."""
    steps: int | None = None
    """Stop after this many gradient steps, as the signatures paper does. That overstates capacity."""


REAL_MODELS = CapacitySettings()


def capacity(
    positive: Tensor, negative: Tensor, *, seed: int = 0, settings: CapacitySettings = REAL_MODELS
) -> Tensor:
    """Capacity for each layer. Classes of equal size keep the same rows, so pairs stay whole."""
    if not (positive.shape[1] and negative.shape[1]):
        return torch.full((len(positive),), math.nan, device=positive.device)
    classes = [_subsample(rows, settings.rows, seed).cpu().double() for rows in (positive, negative)]
    points = torch.cat(classes, 1)
    defined = points.isfinite().all(-1).all(-1)
    points = points.nan_to_num_(0, 0, 0)
    if settings.gaussianise:
        points = torch.from_numpy(stats.rankdata(points.numpy(), axis=1) / (points.shape[1] + 1))
        points = torch.special.ndtri(points)
    negated = torch.arange(points.shape[1]) >= classes[0].shape[1]
    points[:, classes[0].shape[1] :] *= -1
    generator = torch.Generator().manual_seed(seed)
    probes = torch.randn(points.shape[-1], settings.probes, generator=generator).double()
    if settings.steps is None:
        squares = cone_projection(points.mul_(inverse(points.norm(dim=-1, keepdim=True))), probes)
    else:
        squares = _anchor_projection(points, probes, negated, settings.steps)
    critical = squares.mean(-1)
    return torch.where(defined & (critical > 0), 2 / critical, math.nan).float().to(positive.device)


def cone_projection(rays: Tensor, probes: Tensor) -> Tensor:
    """Squared lengths [layer, probe] of probes [dim, probe] on the cone of unit rays [layer, ray, dim].

    Each is a non-negative least-squares problem. ADMM solves them all together, and an exact active-set
    solver takes over those that it leaves short of optimal.
    """
    gram, targets = rays @ rays.mT, rays @ probes
    weights = _admm(gram, targets)
    slack = targets - gram @ weights
    squares = (weights * (targets + slack)).sum(1)
    # At the optimum no ray has positive slack, and no ray in use has any slack.
    gap = (slack.clamp_min(0) * weights.amax(1, keepdim=True) + slack.abs() * weights).sum(1)
    unsolved = gap > TOLERANCE * squares
    for layer in unsolved.any(1).nonzero().flatten():
        squares[layer, unsolved[layer]] = _exact(rays[layer], probes[:, unsolved[layer]])
    return squares


def _admm(gram: Tensor, targets: Tensor) -> Tensor:
    """Approximately minimise ½ wᵀGw − bᵀw over w ≥ 0, for each column b of the targets."""
    identity = torch.eye(gram.shape[-1], dtype=gram.dtype)
    weights, dual = torch.zeros_like(targets), torch.zeros_like(targets)
    for penalty in PENALTIES:
        solve = RELAXATION * torch.cholesky_inverse(torch.linalg.cholesky(gram + penalty * identity))
        # One state holds both variables: the weights are its positive part, the scaled dual its negative.
        state, offset = weights + dual / penalty, solve @ targets
        for _ in range(STEPS):
            state = torch.baddbmm(
                offset + state - RELAXATION * state.relu(), solve, state.abs(), alpha=penalty
            )
        weights, dual = state.relu(), penalty * state.clamp_max(0)
    return weights


def _exact(rays: Tensor, probes: Tensor) -> Tensor:
    """One layer's squared projections, solved in an orthonormal basis of the rays' span."""
    basis, triangle = torch.linalg.qr(rays.T)
    matrix, limit = triangle.contiguous().numpy(), 100 * len(rays)
    weights = [optimize.nnls(matrix, probe, maxiter=limit)[0] for probe in (probes.T @ basis).numpy()]
    return (torch.from_numpy(np.array(weights)) @ triangle.T).square().sum(-1)


def _anchor_projection(rays: Tensor, probes: Tensor, negated: Tensor, steps: int) -> Tensor:
    """Squared lengths [layer, probe] on the plane of two anchors, each a weighted sum of one class's rays.

    The weights come from projected gradient descent. Once they converge, this is the cone projection.
    """
    gram, targets = rays @ rays.mT, rays @ probes
    rate = inverse(torch.linalg.eigvalsh(gram)[:, -1, None, None])
    weights = torch.zeros_like(targets)
    for _ in range(steps):
        weights = (weights + rate * (targets - gram @ weights)).relu()
    anchors = torch.einsum("lrp,cr->lpcr", weights, torch.stack([~negated, negated]).double())
    overlaps = torch.einsum("lpcr,lrs->lpcs", anchors, gram) @ anchors.mT
    along = torch.einsum("lpcr,lrp->lpc", anchors, targets)
    return torch.einsum("lpc,lpcd,lpd->lp", along, torch.linalg.pinv(overlaps, hermitian=True), along)


def _subsample(rows: Tensor, limit: int, seed: int) -> Tensor:
    return rows[:, torch.randperm(rows.shape[1], generator=torch.Generator().manual_seed(seed))[:limit]]
