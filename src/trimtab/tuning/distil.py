"""A few signs that imitate what a dense vector does to the model's output, rather than where it points."""

from collections.abc import Sequence

import torch
from torch import Tensor

from trimtab import progress
from trimtab.engine.edits import Edit, condition
from trimtab.engine.sample import divergence
from trimtab.measure.probe import Probe, scale_to
from trimtab.tuning.signs import SignSearch
from trimtab.vectors.sparsify import sparsify
from trimtab.vectors.vector import Vector

WORKING_KL = 0.15  # the dense vector is imitated at this strength, whatever its own
DRAWS = 3
SPAN = 6  # positions whose gradients are summed, which brings in the terms across positions
CHECKED_PROBES = 2
TARGET_PROBES = 4
MARKED = 2.0  # standard deviations of the change in log-probability
UNMARKED = 0.1  # the weight of smaller changes


class Distiller:
    """For one layer of a dense vector, at any k."""

    def __init__(self, dense: Vector, probes: Sequence[Probe], seed: int = 0) -> None:
        self._probes, self._seed = probes[:CHECKED_PROBES], seed
        start = dense.at_relative_norm(0.25) if dense.relative_norms else dense
        self._dense = start * scale_to(probes[0].kl, start, WORKING_KL)
        self._back = float(dense.values.norm() / self._dense.values.norm())
        self._search = SignSearch(fisher_rows(probes, dense.layer, seed))
        self._pull, self._targets = torch.zeros(dense.model.width), []
        for probe in probes[:TARGET_PROBES]:
            with torch.no_grad():
                up, down = (probe.log_probs(condition(self._dense, sign)) for sign in (1, -1))
            self._pull += _pull(probe, dense.layer, up - down)
            self._targets += [(up, down)] * (probe in self._probes)

    def signs(self, k: int) -> Tensor:
        """k signs with one scale, at which they move the output as far as the dense vector does."""
        dense, length = self._dense, self._search.length
        optima = [*self._search.optima(self._pull, k, self._seed), sparsify(dense.values, k, "sign")]
        rivals = [dense.with_directions({dense.layer: u * length(dense.values) / length(u)}) for u in optima]
        best = min(rivals, key=self._distance)  # the Fisher matrix is only the curvature at zero
        return best.values * scale_to(self._kl, best, self._kl(dense)) * self._back

    def _kl(self, vector: Vector) -> float:
        return self._probes[0].kl(vector) + self._probes[-1].kl(-vector)

    @torch.no_grad()
    def _distance(self, vector: Vector) -> float:
        """The true KL from the dense vector's output, steering in both directions."""
        return sum(
            float(divergence(target, probe.log_probs(condition(vector, sign))).mean())
            for probe, targets in zip(self._probes, self._targets, strict=True)
            for sign, target in zip((1, -1), targets, strict=True)
        )


def _pull(probe: Probe, layer: int, change: Tensor) -> Tensor:
    """The gradient, at a layer, towards this change in log-probabilities [token, vocabulary].

    A concept moves a few tokens far, and its side effects move all tokens a little. A dozen signs cannot
    copy both, so the marked changes are the target. With every change at full weight, this would be Fv.
    """
    p = probe.unsteered.exp()
    z = change - (p * change).sum(-1, keepdim=True)
    z /= (p * z**2).sum(-1).mean().sqrt().clamp(min=1e-12)
    weights = p * (torch.nn.functional.softshrink(z, MARKED) + UNMARKED * z)
    with torch.enable_grad():
        step = torch.zeros(probe.model.width, requires_grad=True)
        return torch.autograd.grad(probe.log_probs((Edit(layer, step),)), step, weights)[0]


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
