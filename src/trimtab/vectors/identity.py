"""Which model a vector belongs to."""

import math
from dataclasses import dataclass

from trimtab.errors import InputError


@dataclass(frozen=True)
class Identity:
    """A model's name and shape. `fingerprint` is a few of its weights; files from other tools have none."""

    name: str
    width: int
    depth: int | None = None
    architecture: str | None = None
    revision: str | None = None
    fingerprint: tuple[float, ...] = ()

    def check_same(self, other: "Identity") -> None:
        """Raise unless `other` is this model, at any dtype."""
        if self.width != other.width:
            difference = f"{self.width} dimensions against {other.width}"
        elif self.depth and other.depth and self.depth != other.depth:
            difference = f"{self.depth} layers against {other.depth}"
        elif not all(map(_same_weight, self.fingerprint, other.fingerprint)):
            difference = "their weights differ"
        else:
            return
        raise InputError(f"the vector is for another model: {self.name}, not {other.name} ({difference})")


def _same_weight(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=0.015, abs_tol=1e-6)  # a few roundings to bfloat16
