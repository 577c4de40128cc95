"""From activations to a direction at every layer. Each method returns [layer, dim]."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from trimtab.errors import InputError, choose
from trimtab.vectors.activations import Activations
from trimtab.vectors.vector import Vector


def mean_difference(activations: Activations) -> Tensor:
    return activations.difference


def pca(activations: Activations) -> Tensor:
    """The mean difference projected on the first principal axis of the uncentred differences.

    Centring would remove the very direction that the pairs share. Projecting fixes the sign.
    """
    if not activations.paired:
        raise InputError('method "pca" needs pairs: use "mean" or "whitened" for unpaired examples')
    differences = activations.positive - activations.negative
    leading = torch.linalg.eigh(differences @ differences.mT).eigenvectors[..., -1:]  # [layer, pair, 1]
    axis = torch.nn.functional.normalize((leading * differences).sum(1), dim=-1)
    return axis * (axis * activations.difference).sum(-1, keepdim=True)


def whitened(activations: Activations) -> Tensor:
    """Σ⁻¹μ with Ledoit-Wolf shrinkage of the within-class covariance, at the length of μ."""
    layers = zip(activations.positive, activations.negative, activations.difference, strict=True)
    return torch.stack([_whiten(*layer) for layer in layers])


def _whiten(positive: Tensor, negative: Tensor, mean: Tensor) -> Tensor:
    rows = torch.cat([positive - positive.mean(0), negative - negative.mean(0)]).double()
    n, d = rows.shape
    gram = rows @ rows.T / n  # has the covariance's spectrum, without a d x d matrix
    level = gram.trace() / d
    spread = gram.square().sum() - d * level**2
    if not spread > 0:
        return mean
    sampling_error = gram.diagonal().square().sum() - gram.square().sum() / n
    shrinkage = (sampling_error / spread).clamp(1e-3, 1 - 1e-6)
    ridge = shrinkage * level / (1 - shrinkage)
    inner = torch.linalg.solve(gram + ridge * torch.eye(n), rows @ mean.double())  # Woodbury
    return torch.nn.functional.normalize(mean - rows.T @ inner / n, dim=0).float() * mean.norm()


METHODS: dict[str, Callable[[Activations], Tensor]] = {
    "mean": mean_difference,
    "pca": pca,
    "whitened": whitened,
}


def extract(activations: Activations, method: str = "mean") -> Vector:
    """A vector of every layer; `vectors[9]` has one. Swapping the labels negates it."""
    return activations.vector(choose("method", method, METHODS)(activations), method)


def flipped_controls(activations: Activations, layer: int, count: int, seed: int) -> Tensor:
    """Mean differences at a layer, each with the labels of a random half of the units flipped.

    What is left of the true mean difference is projected out. When pairs agree closely, that remainder is
    nearly all of a control, which at equal KL would then be the vector itself.
    """
    rows = torch.cat([activations.positive[layer], activations.negative[layer]])
    labels = np.repeat([1, -1], [len(side) for side in activations.units])
    names, units = np.unique(np.concatenate(activations.units), return_inverse=True)
    halves = np.tile(np.resize([1, -1], len(names)), (count, 1))
    signs = labels * np.random.default_rng(seed).permuted(halves, axis=1)[:, units]  # [control, row]
    sides = [(signs == side) / np.maximum((signs == side).sum(1, keepdims=True), 1) for side in (1, -1)]
    controls = torch.tensor(sides[0] - sides[1], dtype=torch.float32) @ (rows - rows.mean(0))
    axis = torch.nn.functional.normalize(activations.difference[layer], dim=0)
    return controls - (controls @ axis)[:, None] * axis
