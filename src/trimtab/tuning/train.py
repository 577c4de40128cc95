"""One added vector, trained on a preference loss in both directions with a KL penalty."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from trimtab import progress
from trimtab.data import Pairs
from trimtab.engine.edits import Edit
from trimtab.engine.sample import divergence
from trimtab.measure.gauges import Gauge, PropensityGauge
from trimtab.measure.probe import Probe, scale_to
from trimtab.tuning.distil import fisher_rows
from trimtab.vectors.vector import Vector

STEPS = 4  # more keep raising propensity, but for words like those of the pairs alone
PATIENCE = 2
RATE = 0.25
DAMPING = 3.0  # in units of the Fisher matrix's mean eigenvalue
BETA = 0.5  # per nat: a pair that has moved far enough stops pulling


def train(start: Vector, pairs: Pairs, judge: Gauge, probes: Sequence[Probe], kl: float, seed: int) -> Vector:
    """Natural-gradient steps from `start` at a fixed KL, until the judge's held-out gain stops rising."""
    model, layer = probes[0].model, start.layer
    assert start.format
    lessons = PropensityGauge(model, pairs, start.format, start.positions)
    rows = fisher_rows(probes, layer, seed)
    vector = best = start.at_relative_norm(0.25)
    best_gain, stale = -torch.inf, 0
    for step in progress.track(range(STEPS + 1), f"training at layer {layer}"):
        vector = vector * scale_to(probes[0].kl, vector, kl)
        gain = judge.gains([vector]).mean()
        best, best_gain, stale = (vector, gain, 0) if gain > best_gain else (best, best_gain, stale + 1)
        if stale == PATIENCE or step == STEPS:
            break
        values = vector.values
        pull = _preference_gradient(lessons, layer, values)
        push = _kl_gradient(probes[step % len(probes)], layer, values)
        # The penalty's weight balances the two along the vector, so that only its direction moves.
        change = _solve(rows, pull * (push @ values) / (pull @ values).abs() - push)
        length = (rows @ values).norm() / (rows @ change).norm()
        vector = vector.with_directions({layer: values + RATE * length * change})
    return replace(best, method="trained")


def _preference_gradient(lessons: PropensityGauge, layer: int, values: Tensor) -> Tensor:
    """Of Σ log σ(β x gain), where the gain is towards the positive side at +1 and the negative at -1."""
    scores, unsteered = lessons.scores, torch.from_numpy(lessons.unsteered).float()
    values = values.clone().requires_grad_()
    for group, batch in scores.workload.batches("learning"):
        read = scores.reader(group, batch)
        for sign in (1, -1):
            with torch.enable_grad():
                gains = sign * (read(batch.run([(Edit(layer, values, sign),)]))[0].cpu() - unsteered[group])
                torch.nn.functional.logsigmoid(BETA * gains).sum().backward()
    assert values.grad is not None
    return values.grad


def _kl_gradient(probe: Probe, layer: int, values: Tensor) -> Tensor:
    values = values.clone().requires_grad_()
    for sign in (1, -1):
        with torch.enable_grad():
            divergence(probe.log_probs((Edit(layer, values, sign),)), probe.unsteered).mean().backward()
    assert values.grad is not None
    return values.grad


def _solve(rows: Tensor, gradient: Tensor) -> Tensor:
    """(G'G + damping)⁻¹ gradient, by conjugate gradients."""
    from scipy.sparse.linalg import LinearOperator, cg

    matrix, width = rows.numpy(), rows.shape[1]
    damping = DAMPING * float(rows.square().sum()) / width
    operator = LinearOperator(
        (width, width), lambda x: (matrix @ x) @ matrix + damping * x, dtype=matrix.dtype
    )
    return torch.from_numpy(cg(operator, gradient.numpy(), rtol=1e-3, maxiter=100)[0])
