"""The steering vector."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from trimtab.errors import InputError, choose
from trimtab.files import PathLike
from trimtab.vectors.identity import Identity

POSITIONS = dict.fromkeys(["response", "all"])


@dataclass(frozen=True, eq=False, repr=False)
class Vector:
    """For one model, a direction with a length at one or more layers.

    `evidence` is what `fit` measured for exactly these values, so every change of them drops it.
    """

    directions: Mapping[int, Tensor]
    model: Identity
    residual_norms: Mapping[int, float] = field(default_factory=dict)
    positions: str = "response"
    format: str | None = None
    template: Mapping[str, Any] = field(default_factory=dict)
    method: str = "mean"
    evidence: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        choose("positions", self.positions, POSITIONS)
        if not self.directions:
            raise InputError("the vector has no layers")
        directions = {n: self.directions[n].detach().to("cpu", torch.float32) for n in self.layers}
        for layer, values in directions.items():
            check_layers([layer], self.model.depth)
            if values.shape != (self.model.width,):
                raise InputError(f"layer {layer} has shape {list(values.shape)}, not [{self.model.width}]")
            if not values.isfinite().all():
                raise InputError(f"layer {layer} of the vector holds NaN or infinite values")
        object.__setattr__(self, "directions", directions)

    @property
    def layers(self) -> list[int]:
        return sorted(self.directions)

    @property
    def layer(self) -> int:
        """The layer of a vector that has just one."""
        if len(self.directions) > 1:
            raise InputError(f"this vector has {len(self.directions)} layers: pick one, as in vector[N]")
        return self.layers[0]

    @property
    def values(self) -> Tensor:
        """The dense float32 values of a vector that has one layer."""
        return self.directions[self.layer]

    @property
    def relative_norms(self) -> dict[int, float]:
        """Length over the mean residual norm, at each layer where that is known."""
        norms = self.residual_norms
        return {n: float(v.norm()) / norms[n] for n, v in self.directions.items() if norms.get(n)}

    def with_directions(self, directions: Mapping[int, Tensor], **changes: Any) -> "Vector":
        """Other values for the same model."""
        norms = {n: norm for n, norm in self.residual_norms.items() if n in directions}
        return replace(self, directions=directions, **{"residual_norms": norms, "evidence": {}, **changes})

    def select(self, layers: Iterable[int] | None) -> "Vector":
        """These layers alone; None keeps all."""
        layers = self.layers if layers is None else sorted(set(layers))
        check_layers(layers, self.model.depth)
        if missing := [n for n in layers if n not in self.directions]:
            raise InputError(f"the vector has no layer {missing[0]}: it has {self.layers}")
        return (
            self if layers == self.layers else self.with_directions({n: self.directions[n] for n in layers})
        )

    def at_relative_norm(self, relative_norm: float) -> "Vector":
        """Each layer scaled to this share of its mean residual norm."""
        now = self.relative_norms
        for layer in self.layers:
            if not now.get(layer):
                raise InputError(f"layer {layer} cannot be scaled: it is zero or has no residual norm")
        return self.with_directions({n: v * (relative_norm / now[n]) for n, v in self.directions.items()})

    def for_any_model(self) -> "Vector":
        """The vector without its weight fingerprint, to try it on a fine-tuned relative on purpose."""
        return self.with_directions(self.directions, model=replace(self.model, fingerprint=()))

    def __getitem__(self, layer: int) -> "Vector":
        return self.select([layer])

    def __mul__(self, factor: float) -> "Vector":
        if not math.isfinite(factor):
            raise InputError(f"strength must be a finite number, not {factor}")
        return self.with_directions({n: v * factor for n, v in self.directions.items()})

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> "Vector":
        return self * (1 / divisor)

    def __neg__(self) -> "Vector":
        return self * -1

    def __add__(self, other: "Vector") -> "Vector":
        other.model.check_same(self.model)
        if other.positions != self.positions:
            raise InputError("these vectors steer different positions: pass them as a list, not as a sum")
        total = dict(self.directions)
        for layer, values in other.directions.items():
            total[layer] = total.get(layer, 0) + values
        norms = {**other.residual_norms, **self.residual_norms}
        return self.with_directions(total, residual_norms=norms, method="sum")

    def __sub__(self, other: "Vector") -> "Vector":
        return self + -other

    def __repr__(self) -> str:
        return f"Vector(model={self.model.name!r}, layers={self.layers}, method={self.method!r})"

    def save(self, path: PathLike) -> None:
        """Write a safetensors file. An earlier file is replaced whole or not at all."""
        from trimtab.vectors import file

        if Path(path).suffix.lower() == ".gguf":
            raise InputError(f"{path}: vectors are saved as .safetensors; `trimtab export` writes GGUF")
        file.write(self, path)

    @staticmethod
    def load(path: PathLike) -> "Vector":
        """Read a trimtab vector, the folder that `fit` wrote, or a GGUF control vector."""
        from trimtab.vectors import file

        return file.read(path)


def check_layers(layers: Iterable[int], depth: int | None) -> None:
    for layer in layers:
        if layer < 0 or (depth is not None and layer >= depth):
            span = f"the model has layers 0 to {depth - 1}" if depth else "layers start at 0"
            raise InputError(f"layer {layer} is out of range: {span}")
