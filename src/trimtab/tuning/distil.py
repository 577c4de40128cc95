"""A few signs that imitate what a dense vector does to the model's output, rather than where it points."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from trimtab import progress
from trimtab.engine.edits import Edit, condition
from trimtab.engine.sample import divergence
from trimtab.measure.probe import Probe, scale_to
from trimtab.tuning.signs import SignSearch
from trimtab.vectors.vector import Vector

WORKING_KL = 0.15  # the dense vector is imitated at this strength, whatever its own
DRAWS = 3
SPAN = 6  # positions whose gradients are summed, which brings in the terms across positions
REFINEMENTS = 3
CHECKED_PROBES = 3


class Distiller:
    """For one layer of a dense vector, at any k."""

    def __init__(self, dense: Vector, probes: Sequence[Probe], seed: int = 0) -> None:
        self._probes, self._seed = probes[:CHECKED_PROBES], seed
        start = dense.at_relative_norm(0.25) if dense.relative_norms else dense
        self._dense = start * scale_to(probes[0].kl, start, WORKING_KL)
        self._back = float(dense.values.norm() / self._dense.values.norm())
        self._search = SignSearch(fisher_rows(probes, dense.layer, seed))
        with torch.no_grad():
            self._targets = [[p.log_probs(condition(self._dense, s)) for s in (1, -1)] for p in self._probes]

    def signs(self, k: int) -> Tensor:
        """k signs with one scale, at which they move the output as far as the dense vector does."""
        search, dense = self._search, self._dense.values
        target = search.times(dense)
        best = search.best(target, k, self._seed)
        least, gradient = self._loss(self._scaled(best))
        # The Fisher matrix is only the curvature at zero. Step along the true KL's gradient, keeping what helps.
        trust = 1.0
        for _ in range(REFINEMENTS):
            aim = (1 - trust) * target + trust * (search.times(self._scaled(best)) - gradient)
            proposal = search.best(aim, k, self._seed, start=best)
            if (proposal == best).all():
                break
            loss, slope = self._loss(self._scaled(proposal))
            if loss < least:
                best, least, gradient = proposal, loss, slope
            else:
                trust /= 2
        sparse = self._dense.with_directions({self._dense.layer: self._scaled(best)})
        return sparse.values * scale_to(self._kl, sparse, self._kl(self._dense)) * self._back

    def _kl(self, vector: Vector) -> float:
        return self._probes[0].kl(vector) + self._probes[-1].kl(-vector)

    def _scaled(self, signs: np.ndarray) -> Tensor:
        u, v = torch.from_numpy(signs).float(), self._dense.values
        return u * (v @ self._search.times(v) / (u @ self._search.times(u))).sqrt()

    def _loss(self, values: Tensor) -> tuple[float, Tensor]:
        """KL per token from the dense vector's output, steering in both directions, and its gradient."""
        values, total = values.clone().requires_grad_(), 0.0
        for probe, targets in zip(self._probes, self._targets, strict=True):
            for sign, target in zip((1, -1), targets, strict=True):
                with torch.enable_grad():
                    edit = Edit(self._dense.layer, values, sign)
                    loss = divergence(target, probe.log_probs((edit,))).mean() / (2 * len(self._probes))
                loss.backward()
                total += loss.item()
        assert values.grad is not None
        return total, values.grad


def fisher_rows(probes: Sequence[Probe], layer: int, seed: int) -> Tensor:
    """Rows G whose G'G is the Fisher matrix, per token, of the output with respect to an added vector."""
    generator = torch.Generator().manual_seed(seed)
    lines = [
        line
        for p in progress.track(probes, "measuring sensitivity")
        for line in p.sensitivities(layer, DRAWS, generator)
    ]
    single = torch.cat(lines)
    # Each estimate counts for half: single positions are many, and sums are less biased.
    sums = torch.stack([part.sum(0) for line in lines for part in line.split(SPAN)])
    return torch.cat([single, sums]) / (2 * len(single)) ** 0.5
