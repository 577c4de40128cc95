"""Activations of contrasting examples: exact means, and a capped sample of rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from trimtab.vectors.identity import Identity
from trimtab.vectors.vector import Vector


@dataclass(frozen=True, eq=False)
class Activations:
    """What `record` read from a model.

    `difference` and `residual_norms` cover every example. `positive` and `negative` hold all of them or,
    past a memory cap, a seeded sample; row i of each is one pair unless the examples are unpaired.
    """

    difference: Tensor  # [layer, dim], the positive mean minus the negative mean
    positive: Tensor  # [layer, row, dim]
    negative: Tensor  # [layer, row, dim]
    units: tuple[list[int], list[int]]  # the unit of each positive and each negative row
    paired: bool
    residual_norms: Tensor  # [layer]
    channel_std: Tensor  # [layer, dim], over the tokens that `residual_norms` covers
    model: Identity
    format: str
    template: Mapping[str, Any]

    def vector(self, directions: Tensor, method: str) -> Vector:
        """Directions of shape [layer, dim] as a vector for the recorded model."""
        norms = dict(enumerate(self.residual_norms.tolist()))
        return Vector(
            dict(enumerate(directions)), self.model, norms, "response", self.format, self.template, method
        )
