"""Judge one setting on examples that played no part in choosing it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from trimtab import progress
from trimtab.measure.cost import Outcome
from trimtab.measure.gauges import Gauge
from trimtab.measure.probe import Probe, scale_to
from trimtab.measure.verdict import CLEAR, NOT_STEERABLE, ROUNDING, STEERABLE, WEAK, grade
from trimtab.stats import mean_interval
from trimtab.vectors.vector import Vector

CONTROLS = 19  # beating them all is a one-sided test at 5%


@dataclass(frozen=True)
class Confirmation:
    summary: dict[str, Any]
    gains: np.ndarray  # of each example
    controls: list[Vector]  # at the vector's KL


def confirm(
    vector: Vector, outcome: Outcome, budget: float, gauge: Gauge, probe: Probe, controls: Tensor
) -> Confirmation:
    """`controls` are directions [n, dim] from shuffled labels; each is scaled to the vector's KL."""
    kl = max(probe.kl(vector), 1e-8)
    rivals = []
    for values in progress.track(controls, "matching controls"):
        rival = vector.with_directions({vector.layer: values})
        rivals.append(rival * scale_to(probe.kl, rival, kl))
    gains, *others = gauge.gains([vector, *rivals])
    effect = mean_interval(gains, gauge.units)
    rival_effects = [float(other.mean()) for other in others]
    beaten = sum(effect.value > other for other in rival_effects)

    verdict = grade(effect.low) if beaten == len(rivals) and outcome.within(budget) else NOT_STEERABLE
    found = f"{effect.value:+.2f} {gauge.unit} (95% interval {effect.low:+.2f} to {effect.high:+.2f})"
    if verdict == STEERABLE:
        reason = f"On examples it had not seen, the vector gains {found} and beats all {beaten} controls."
    elif verdict == WEAK:
        reason = f"The gain of {found} beats all {beaten} controls, but may be under {CLEAR}."
    elif not outcome.within(budget):
        reason = "No strength that was tried stayed within the budget without repeating itself."
    elif beaten < len(rivals):
        reason = (
            f"The best setting gains {found} on examples it had not seen, and {len(rivals) - beaten} of "
            f"{len(rivals)} vectors made from shuffled labels do as well."
        )
    else:
        reason = f"The best setting gains {found} on examples it had not seen, which may be under {ROUNDING}."
    summary = {
        "verdict": verdict,
        "reason": reason,
        "relative_norm": vector.relative_norms[vector.layer],
        **effect.named("effect"),
        "effect_unit": gauge.unit,
        "wrong_way": float((gains < 0).mean()),
        **outcome.cost.named("cost"),
        "kl": outcome.kl,
        "repetition": outcome.repetition,
        "controls": rival_effects,
    }
    return Confirmation(summary, gains, rivals)
