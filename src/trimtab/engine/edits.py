"""Interventions on the residual stream."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from trimtab.errors import InputError, choose
from trimtab.vectors.vector import POSITIONS, Vector

# What each mode takes away from the component c along the vector v, given a strength s.
PROJECTIONS: dict[str, Callable[[Tensor, float, Tensor], Tensor]] = {
    "remove": lambda c, s, length: s * c,
    "cap": lambda c, s, length: (c - s * length).relu(),
}
MODES = dict.fromkeys(["add", *PROJECTIONS])


@dataclass(frozen=True, eq=False)
class Edit:
    """A change to one layer's output. `values` is [dim], or [token, dim] for a step of its own at each."""

    layer: int
    values: Tensor
    strength: float = 1.0
    mode: str = "add"
    positions: str = "response"


Condition = tuple[Edit, ...]  # the empty condition is the unsteered model


def condition(
    vectors: Vector | Sequence[Vector],
    strength: float | Sequence[float] = 1.0,
    mode: str = "add",
    positions: str | None = None,
) -> Condition:
    """The edits that apply these vectors together."""
    choose("mode", mode, MODES)
    choose("positions", positions or "response", POSITIONS)
    vectors = [vectors] if isinstance(vectors, Vector) else vectors
    strengths = list(strength) if isinstance(strength, Sequence) else [strength] * len(vectors)
    if len(strengths) != len(vectors):
        raise InputError(f"{len(strengths)} strengths were given for {len(vectors)} vectors")
    if not all(abs(each) < 1e30 for each in strengths):
        raise InputError(f"strength must be a finite number, not {strength}")
    return tuple(
        Edit(layer, values, float(each), mode, positions or vector.positions)
        for vector, each in zip(vectors, strengths, strict=True)
        for layer, values in vector.directions.items()
        if each or mode == "cap"
    )


def on_prompt(edits: Condition) -> Condition:
    """The edits that also reach the prompt."""
    return tuple(edit for edit in edits if edit.positions == "all")


def fork(edits: Condition, depth: int) -> int:
    """The layer up to which a condition equals the unsteered run."""
    return min((edit.layer for edit in edits), default=depth - 1)


class Steering:
    """One condition for each row of a batch, applied a layer at a time: projections, then additions."""

    def __init__(self, conditions: Sequence[Condition]) -> None:
        self._projections: dict[int, list[tuple[int, Edit]]] = defaultdict(list)
        additions: dict[int, list[tuple[int, Edit]]] = defaultdict(list)
        for row, edits in enumerate(conditions):
            for edit in edits:
                (additions if edit.mode == "add" else self._projections)[edit.layer].append((row, edit))
        self._additions = {
            layer: (
                torch.tensor([row for row, _ in found]),
                torch.stack([torch.atleast_2d(edit.values * edit.strength) for _, edit in found]),
            )
            for layer, found in additions.items()
        }
        self.layers = {*self._projections, *self._additions}

    def apply(self, layer: int, hidden: Tensor) -> Tensor:
        """Edit [row, token, dim]. Rows with no edit up to this layer may be missing from the end."""
        if layer in self._projections:
            hidden = hidden.clone()
            for row, edit in self._projections[layer]:
                values = edit.values.to(hidden.device)
                axis = torch.nn.functional.normalize(values, dim=0)
                excess = PROJECTIONS[edit.mode](hidden[row].float() @ axis, edit.strength, values.norm())
                hidden[row] = hidden[row] - excess[:, None] * axis
        if layer in self._additions:
            rows, steps = self._additions[layer]
            rows, steps = self._additions[layer] = (
                rows.to(hidden.device, non_blocking=True),
                steps.to(hidden.device, non_blocking=steps.is_cpu),
            )
            hidden = hidden.index_add(0, rows, steps.to(hidden.dtype).expand(-1, *hidden.shape[1:]))
        return hidden
