"""Find the layer and strength with the largest effect within a cost budget.

Sampling is the dear step, so it comes last: forecasts shortlist, fixed text gives first strengths, and
samples are drawn only for whichever candidate currently looks best.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from trimtab import progress
from trimtab.measure.cost import LOOPING, FreeText, Outcome
from trimtab.measure.gauges import Gauge
from trimtab.measure.probe import Probe, scale_to
from trimtab.stats import mean_interval
from trimtab.vectors.vector import Vector

TRIAL_NORM = 0.15  # the relative norm at which layers are first compared
KL_PER_COST = 0.7  # a first guess only: samples decide
MAX_NORM = 8.0
SHORTLIST = 5
SAMPLINGS = 6
OPTIMISM = 1.15  # how much an unsampled candidate may be underrated
AIM = 0.95  # share of the budget
WEAKER = (1.0, 0.8, 0.6, 0.4, 0.2)  # the effect can peak before the budget is spent


@dataclass
class Candidate:
    """A direction at relative norm 1, and what is known of the strongest setting that the budget allows."""

    direction: Vector
    norm: float
    effect: float = -math.inf
    sampled: dict[float, Outcome] = field(default_factory=dict)
    settled: bool = False

    @property
    def vector(self) -> Vector:
        return self.direction * self.norm

    def sample(self, text: FreeText, budget: float) -> Outcome:
        """Sample at the current norm, then move it to where the budget should be met."""
        tried = self.norm
        outcome = self.sampled[tried] = text.outcomes([self.vector])[0]
        load = {norm: _load(found, budget) for norm, found in self.sampled.items()}
        high = min((norm for norm in load if load[norm] > AIM), default=None)
        low = max((norm for norm in load if load[norm] <= AIM and norm < (high or math.inf)), default=None)
        if low and high:
            self.norm = low * (high / low) ** (math.log(AIM / load[low]) / math.log(load[high] / load[low]))
        else:
            nearest = low or high or tried
            self.norm = min(nearest * min(max(math.sqrt(AIM / load[nearest]), 0.4), 1.5), MAX_NORM)
        self.settled = abs(math.log(self.norm / tried)) < 0.15
        return outcome


def _load(outcome: Outcome, budget: float) -> float:
    """How much of what is allowed a setting uses; over 1 is too much."""
    cost = float(outcome.extra_nll.mean())
    return 100.0 if math.isnan(cost) else max(cost / budget, outcome.repetition / LOOPING, 0.05)


def shortlist(vectors: Sequence[Vector], slopes: Sequence[float] | None, probe: Probe) -> list[Vector]:
    """The one-layer vectors with the largest forecast effect for a given KL; with no slopes, a spread."""
    if len(vectors) <= SHORTLIST:
        return list(vectors)
    if slopes is None:
        return [
            vectors[n]
            for n in sorted({round(x * (len(vectors) - 1)) for x in np.linspace(0.3, 1, SHORTLIST)})
        ]
    merits = []
    for vector, slope in zip(progress.track(vectors, "comparing layers"), slopes, strict=True):
        strength = TRIAL_NORM / vector.relative_norms[vector.layer]
        merits.append(
            slope * strength / math.sqrt(max(probe.kl(vector * strength), 1e-9)) if slope > 0 else slope
        )
    return [vectors[n] for n in np.argsort(-np.nan_to_num(merits, nan=-np.inf))[:SHORTLIST]]


def first_guess(vector: Vector, probe: Probe, budget: float) -> Candidate:
    direction = vector.at_relative_norm(1.0)
    strength = scale_to(probe.kl, direction * 2 * TRIAL_NORM, KL_PER_COST * budget, tolerance=0.3)
    return Candidate(direction, min(2 * TRIAL_NORM * strength, MAX_NORM))


def search(
    candidates: Sequence[Candidate], gauge: Gauge, text: FreeText, budget: float
) -> tuple[Candidate, list[dict[str, Any]]]:
    """The best candidate at its best norm, and a row for each setting that was sampled."""

    def effects(vectors: Sequence[Vector]) -> np.ndarray:
        return np.nan_to_num(gauge.gains(vectors).mean(1), nan=-np.inf)

    first = [mean_interval(gains, gauge.units) for gains in gauge.gains([c.vector for c in candidates])]
    for candidate, effect in zip(candidates, first, strict=True):
        candidate.effect = np.nan_to_num(effect.value, nan=-np.inf)
    # With nothing clear of zero, more samples would only refine a choice among noise.
    samplings = SAMPLINGS if any(effect.low > 0 for effect in first) else 1
    trials = []
    for _ in progress.track(range(samplings), "searching"):
        best = max(candidates, key=lambda c: c.effect + abs(c.effect) * (OPTIMISM - 1) * (not c.sampled))
        if best.settled:
            break
        trial = {"method": best.direction.method, "layer": best.direction.layer, "relative_norm": best.norm}
        outcome = best.sample(text, budget)
        trials.append(
            trial | {"effect": best.effect, "cost": outcome.cost.value, "repetition": outcome.repetition}
        )
        best.effect = effects([best.vector])[0]
    best = max((c for c in candidates if c.sampled), key=lambda c: c.effect)
    if gauge.unit == "nats":  # on sampled text, this would only pick noise
        best.norm *= WEAKER[
            int(np.argmax([best.effect, *effects([best.vector * share for share in WEAKER[1:]])]))
        ]
    return best, trials


def settle(vector: Vector, text: FreeText, budget: float) -> tuple[Vector, Outcome]:
    """Measure the cost on fresh samples, and back off while it is over the budget."""
    candidate = Candidate(vector.at_relative_norm(1.0), vector.relative_norms[vector.layer])
    for _ in range(SAMPLINGS + 2):
        vector, tried = candidate.vector, candidate.norm
        outcome = candidate.sample(text, budget)
        if outcome.within(budget):
            break
        candidate.norm = min(candidate.norm, 0.95 * tried)
    return vector, outcome
